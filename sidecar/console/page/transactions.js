// This pod's transactions, by state.

import { get, path } from "./api.js";
import { element } from "./dom.js";
import { number, sentence, words } from "./format.js";
import {
  address,
  badge,
  card,
  code,
  empty,
  heading,
  link,
  moment,
  muted,
  pager,
  table,
} from "./widgets.js";

const PAGE = "transactions";
const PAGE_SIZE = 50;
const TONES = {
  stuck: "bad",
  undoing: "warning",
  running: "busy",
  prepared: "busy",
  rolled_back: null,
  committed: "good",
};

export const stateBadge = (state) => badge(state, TONES[state]);

function stateLinks(query, open = {}) {
  const choice = (state) =>
    element(
      "a",
      { href: address(PAGE, { state }), "aria-current": state === query.state && "true" },
      sentence(words(state ?? "all")),
      open[state] > 0 && muted(` ${number(open[state])}`),
    );
  return element(
    "nav.choices",
    { "aria-label": "State" },
    [undefined, ...Object.keys(TONES)].map(choice),
  );
}

export const transactions = {
  title: "Transactions",
  load: ({ query }) => get(PAGE, { state: query.state, cursor: query.cursor, limit: PAGE_SIZE }),
  head: ({ query, data }) => heading("Transactions", stateLinks(query, data?.open)),
  render({ query, data }) {
    const columns = [
      ["Id", ({ id }) => link(address(path`transactions/${id}`, query), code(id))],
      ["Type", ({ type }) => type],
      ["State", ({ state }) => stateBadge(state)],
      ["Error", ({ error }) => error, "wide"],
      ["Begun", (transaction) => moment(transaction.created_at)],
    ];
    const none = `No ${query.state ? `${words(query.state)} ` : ""}transactions`;

    return card(
      "On this pod",
      pager(PAGE, query, data.next),
      data.transactions.length > 0
        ? table(columns, data.transactions, ({ id }) => id)
        : empty(
            none,
            "A transaction lives on the pod that began it, and is kept for a while after its end.",
          ),
    );
  },
};
