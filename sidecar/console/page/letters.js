// Dead letters: grouped by error, and listed.

import { action, field } from "./actions.js";
import { get, path } from "./api.js";
import { element } from "./dom.js";
import { number } from "./format.js";
import { jobsCard, startJob } from "./jobs.js";
import {
  address,
  button,
  bytesLabel,
  card,
  code,
  empty,
  heading,
  link,
  moment,
  muted,
  pager,
  row,
  table,
} from "./widgets.js";

const PAGE = "dead-letters";
const PAGE_SIZE = 25;
const GROUPS_SHOWN = 8;
const FILTERS = {
  error: ["Error contains"],
  subscription: ["Subscription"],
  topic: ["Topic"],
  key: ["Key"],
  source: ["Source", "deliver or publish"],
  since: ["Since", "90m, or RFC 3339"],
  until: ["Until", "5m, or RFC 3339"],
  group: ["Group"],
};

function filtersIn(values) {
  const given = Object.keys(FILTERS).filter((name) => values[name]);
  return Object.fromEntries(given.map((name) => [name, values[name]]));
}

const isFiltered = (query) => Object.keys(filtersIn(query)).length > 0;

function filterForm(query) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address(PAGE, Object.fromEntries(new FormData(event.target)));
  };
  // Nobody types a group's id: its field appears once a group's link has set it.
  const shown = Object.entries(FILTERS).filter(([name]) => name !== "group" || query.group);
  const fields = shown.map(([name, [label, placeholder]]) =>
    field(label, {
      name,
      placeholder,
      value: query[name],
      autocomplete: "off",
      spellcheck: "false",
    }),
  );

  return element(
    "form.filters",
    { onsubmit, role: "search" },
    fields,
    row(element("button", "Filter"), isFiltered(query) && link(address(PAGE), "Clear")),
  );
}

const jobButtons = (filters, suffix, [replayKind, discardKind], group) => [
  button(
    `Replay${suffix}…`,
    action(() => startJob("replay", filters, group)),
    replayKind,
  ),
  button(
    `Discard${suffix}…`,
    action(() => startJob("discard", filters, group)),
    discardKind,
  ),
];

function groupsCard({ groups, total, others }, filters) {
  const narrowed = (group) => ({ ...filters, group: group.id });
  const share = (group) =>
    element("progress.share", { max: total, value: group.count, "aria-label": "Share" });
  const columns = [
    ["Count", (group) => element("strong", number(group.count)), "number"],
    ["Share", share],
    [
      "Error",
      (group) => link(address(PAGE, narrowed(group)), group.error || "No error given"),
      "wide",
    ],
    ["Subscription", (group) => group.subscription ?? muted(group.source)],
    ["Topic", (group) => code(group.topic)],
    ["Latest", (group) => moment(group.newest)],
    ["Actions", (group) => row(jobButtons(narrowed(group), "", ["small", "small"], group))],
  ];

  return card(
    "By error",
    [],
    table(columns, groups, (group) => group.id),
    others > 0 &&
      element("footer", `${number(others)} more have other errors. Filter to find them.`),
  );
}

function listCard(page, query) {
  const open = (letter) =>
    link(address(path`dead-letters/${letter.id}`, query), code(letter.id.slice(0, 8)));
  const columns = [
    ["Letter", open],
    ["Key", (letter) => bytesLabel(letter.key, letter.key_base64)],
    ["Error", (letter) => [letter.replaying && muted("Replaying · "), letter.error], "wide"],
    ["Subscription", (letter) => letter.subscription ?? muted(letter.source)],
    ["Topic", (letter) => code(letter.topic)],
    ["Attempts", (letter) => number(letter.attempts), "number"],
    ["Dead since", (letter) => moment(letter.dead_at)],
  ];

  return card(
    [
      "Letters ",
      muted(`${number(page.dead_letters.length)} of ${number(page.total)}, newest first`),
    ],
    pager(PAGE, query, page.next),
    table(columns, page.dead_letters, (letter) => letter.id),
  );
}

function nothing(query) {
  return element(
    "section.card",
    isFiltered(query)
      ? empty("No dead letter matches", link(address(PAGE), "Show all"))
      : empty(
          "No dead letters",
          "A message that cannot be delivered or published will wait here for you.",
        ),
  );
}

export const letters = {
  title: "Dead letters",
  async load({ query }) {
    const filters = filtersIn(query);
    const [summary, page, { jobs }] = await Promise.all([
      get("dead-letters/summary", { ...filters, limit: GROUPS_SHOWN }),
      get("dead-letters", { ...filters, limit: PAGE_SIZE, cursor: query.cursor }),
      get("dead-letters/jobs"),
    ]);
    return { summary, page, jobs };
  },
  head({ query, data }) {
    const total = data?.page.total;
    const suffix = total > 0 && ` ${isFiltered(query) ? "these" : "all"} ${number(total)}`;
    const group = query.group ? data?.summary.groups[0] : undefined;

    return [
      heading("Dead letters", suffix && jobButtons(filtersIn(query), suffix, ["primary"], group)),
      filterForm(query),
    ];
  },
  render({ query, data: { summary, page, jobs } }) {
    const found = page.total > 0 && [groupsCard(summary, filtersIn(query)), listCard(page, query)];
    return [jobsCard(jobs), found || nothing(query)];
  },
};
