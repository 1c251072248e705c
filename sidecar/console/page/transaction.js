// One transaction: a timeline of its calls, and the ways to get it moving.

import { action, confirm, field } from "./actions.js";
import { path, post, request } from "./api.js";
import { element } from "./dom.js";
import { duration, number } from "./format.js";
import { parseKeeping, prettyJson } from "./json.js";
import { stateBadge } from "./transactions.js";
import {
  address,
  badge,
  banner,
  button,
  card,
  code,
  empty,
  figures,
  heading,
  link,
  moment,
  muted,
  table,
} from "./widgets.js";

const CALL_TONES = {
  calling: "busy",
  retrying: "warning",
  stuck: "bad",
  failed: "bad",
  done: "good",
  resolved: "good",
};

async function retry({ id }) {
  await post(path`transactions/${id}/retry`);
  return "The waiting calls are being made now.";
}

function outcomeChoice() {
  const option = (value, text) =>
    element(
      "label.option",
      element("input", { type: "radio", name: "outcome", value, required: true }),
      text,
    );

  return [
    element(
      "p",
      "It is undecided. Find out from the participant whether the stuck call took effect.",
    ),
    option("commit", "It took effect: go on towards a commit"),
    option("rollback", "It should not happen: roll back"),
  ];
}

const stuckCalls = ({ branch_id, calls }) =>
  calls.filter(({ state }) => state === "stuck").map(({ op }) => `${op} ${branch_id}`);

async function resolve({ id, decision, steps }) {
  const byHand = `The stuck calls of its ${decision} will count as done, and not be made again. Do their work by hand first.`;
  const answer = await confirm({
    title: `Resolve ${id}?`,
    body: [
      decision ? element("p", byHand) : outcomeChoice(),
      field("Note, for whoever looks next", { name: "note" }),
    ],
    verb: "Resolve",
    kind: "danger",
  });
  if (!answer) return null;
  await post(path`transactions/${id}/resolve`, {
    outcome: answer.outcome ?? decision,
    calls: steps.flatMap(stuckCalls).join(", "),
    note: answer.note || undefined,
  });
  return "The stuck calls are resolved.";
}

function timeline(transaction) {
  const start = Date.parse(transaction.created_at);
  const end = transaction.ended_at ? Date.parse(transaction.ended_at) : Date.now();
  const place = (time) => (100 * (time - start)) / Math.max(end - start, 1);
  const calls = transaction.steps
    .flatMap((step) => step.calls.map((call) => ({ ...call, step: step.name ?? step.branch_id })))
    .map((call) => ({
      ...call,
      from: Date.parse(call.started_at),
      to: Date.parse(call.ended_at) || end,
    }))
    .sort((one, other) => (one.from || Number.MAX_VALUE) - (other.from || Number.MAX_VALUE));
  const bar = ({ from, to, state }) =>
    element(
      "svg.bar",
      { viewBox: "0 0 101 2", preserveAspectRatio: "none", "aria-hidden": "true" },
      element("path", {
        class: CALL_TONES[state],
        d: `M${place(from)},1H${Math.max(place(to), place(from) + 1)}`,
      }),
    );
  const remarks = (call) => [
    code(call.url ?? call.topic),
    call.error && element("div", call.error),
    call.next_attempt_at && element("div.muted", "Next attempt ", moment(call.next_attempt_at)),
  ];
  const columns = [
    ["Step", (call) => [element("strong", call.step), " ", call.op]],
    ["State", (call) => badge(call.state, CALL_TONES[call.state])],
    [`Over ${duration(end - start)}`, (call) => call.started_at && bar(call)],
    ["Took", (call) => call.started_at && duration(call.to - call.from), "number"],
    ["Attempts", (call) => number(call.attempts), "number"],
    ["Call", remarks, "wide"],
  ];

  return card(
    "Timeline",
    [],
    calls.length > 0 ? table(columns, calls) : element("footer", "No calls yet"),
  );
}

function resultCard(step) {
  const isJson = step.result !== undefined && step.result !== "null";
  const result = isJson ? prettyJson(step.result) : (step.result_text ?? step.result_base64);
  const remarks = [step.result_base64 && muted(" in base64"), step.result_cut && muted(" (cut)")];

  return result
    ? card(
        [`Result of ${step.name ?? step.branch_id}`, remarks],
        [],
        element("pre", { tabindex: 0 }, result),
      )
    : null;
}

export const transaction = {
  title: "Transaction",
  load: ({ id }) =>
    request("GET", path`transactions/${id}`, { parse: (text) => parseKeeping("result", text) }),
  isSettled: (data) => data.ended_at !== null,
  missing: () =>
    empty("No such transaction on this pod", "Another pod began it, or it ended too long ago."),
  head({ id, query, data }) {
    const waits = data?.steps.some(({ calls }) => calls.some((call) => call.next_attempt_at));

    return heading(
      [link(address("transactions", query), "Transactions"), muted(" / "), id],
      (waits || data?.state === "stuck") &&
        button(
          "Retry now",
          action(() => retry(data)),
          "primary",
        ),
      data?.state === "stuck" &&
        button(
          "Resolve…",
          action(() => resolve(data)),
        ),
    );
  },
  render: ({ data }) => [
    data.state === "stuck" && banner("bad", "It cannot finish by itself.", data.error),
    element(
      "section.card.summary",
      figures({
        State: stateBadge(data.state),
        Type: data.type,
        Decision: data.decision ? [data.decision, muted(` by ${data.decided_by}`)] : "None yet",
        Begun: moment(data.created_at),
        Decided: moment(data.decided_at),
        Ended: moment(data.ended_at),
        Timeout: !data.decision && moment(data.timeout_at),
      }),
      data.note && element("footer", `Note: ${data.note}`),
    ),
    timeline(data),
    element("div.columns", data.steps.map(resultCard)),
  ],
};
