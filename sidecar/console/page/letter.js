// One dead letter: its value, headers and history.

import { action, confirm } from "./actions.js";
import { get, path, post, request } from "./api.js";
import { element } from "./dom.js";
import { number } from "./format.js";
import { CONSEQUENCES } from "./jobs.js";
import { payloadCard } from "./payload.js";
import {
  address,
  badge,
  banner,
  button,
  bytesLabel,
  card,
  code,
  empty,
  facts,
  heading,
  link,
  moment,
  muted,
  table,
} from "./widgets.js";

async function replay(id) {
  await post(path`dead-letters/${id}/replay`);
  return "The replay has started.";
}

async function discard(id) {
  const body = element("p", CONSEQUENCES.discard);

  if (
    !(await confirm({ title: "Discard this dead letter?", body, verb: "Discard", kind: "danger" }))
  )
    return null;
  await request("DELETE", path`dead-letters/${id}`);
  return "The dead letter is discarded.";
}

function about({ message, ...letter }) {
  return facts({
    Key: bytesLabel(message.key, message.key_base64),
    Topic: code(letter.topic),
    Position: letter.offset !== null && `Partition ${letter.partition}, offset ${letter.offset}`,
    "Failed in": letter.subscription ? `Subscription ${letter.subscription}` : "Publishing",
    "Dead since": [moment(letter.dead_at), " ", muted(letter.dead_at)],
    Attempts: number(letter.attempts),
    Replays: number(letter.replays),
    "Message id": message.id && code(message.id),
    "Letter id": code(letter.id),
  });
}

const HEADER_COLUMNS = [
  ["Name", (header) => bytesLabel(header.name, header.name_base64), "wrap"],
  ["Value", (header) => bytesLabel(header.value, header.base64), "wide"],
];

const HISTORY_COLUMNS = [
  ["Attempt", (attempt) => attempt.attempt, "number"],
  ["Round", (attempt) => (attempt.replay > 0 ? `Replay ${attempt.replay}` : "First")],
  ["When", (attempt) => attempt.at],
  ["Error", (attempt) => attempt.error, "wrap"],
  ["Answer", (attempt) => (attempt.body ? code(attempt.body) : null), "wide"],
];

const tableCard = (title, columns, items) =>
  card(title, [], items.length > 0 ? table(columns, items) : element("footer", "None"));

export const letter = {
  title: "Dead letter",
  load: ({ id }) => get(path`dead-letters/${id}`, { encoding: "base64" }),
  isSettled: (data) => !data.replaying, // A value may be large, so it is not fetched for nothing.
  missing: () => empty("This dead letter is gone", "It was replayed with success, or discarded."),
  head({ id, query, data }) {
    const actions = data && [
      data.replaying && badge("replaying", "busy"),
      button(
        "Replay",
        action(() => replay(id)),
        "primary",
      ),
      button(
        "Discard…",
        action(() => discard(id)),
      ),
    ];
    return heading(
      [link(address("dead-letters", query), "Dead letters"), muted(" / "), id.slice(0, 8)],
      actions,
    );
  },
  render: ({ data }) => [
    banner("bad", data.error || "No error given"),
    element(
      "div.columns",
      payloadCard(data.id, data.message),
      element(
        "div.stack",
        card("Message", [], about(data)),
        tableCard("Headers", HEADER_COLUMNS, data.message.headers),
      ),
    ),
    tableCard("History", HISTORY_COLUMNS, data.history),
  ],
};
