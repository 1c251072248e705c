// The overview's cards for what goes into Kafka: the journal and the outbox table.

import { action, confirm } from "./actions.js";
import { path, post } from "./api.js";
import { rateChart } from "./chart.js";
import { element } from "./dom.js";
import { age, count, number, size } from "./format.js";
import {
  address,
  badge,
  button,
  card,
  code,
  figures,
  link,
  moment,
  muted,
  table,
} from "./widgets.js";

async function abandon({ topic, messages }) {
  const agreed = await confirm({
    title: `Abandon the backlog of ${topic}?`,
    body: element(
      "p",
      `All that waits for this topic, now ${count(messages, "message")}, goes to the dead letters.`,
    ),
    verb: "Abandon",
    kind: "danger",
  });
  if (!agreed) return null;
  const answer = await post(path`topics/${topic}/abandon`);
  return `Moving ${count(answer.messages, "message")} to the dead letters.`;
}

const HELD_UP_COLUMNS = [
  ["Topic", (topic) => code(topic.topic)],
  ["Messages", (topic) => number(topic.messages), "number"],
  ["Size", (topic) => size(topic.bytes), "number"],
  ["Oldest", (topic) => moment(topic.oldest_at)],
  ["Why", (topic) => topic.error ?? topic.refused[0].error, "wide"],
  [
    "Action",
    (topic) =>
      button(
        "Abandon…",
        action(() => abandon(topic)),
      ),
  ],
];

export function publishingCard({ publish, kafka }) {
  const heldUp = publish.topics.filter(({ error, refused }) => error || refused.length > 0);

  return card(
    "Publishing",
    [],
    element(
      "div.flow",
      figures({
        "Waiting for Kafka": number(publish.journaled),
        Oldest: age(publish.oldest_seconds),
        Delayed: number(publish.scheduled),
        Accepted: number(publish.accepted),
        "Next due": moment(publish.next_due_at),
      }),
      rateChart(
        ["Accepted", "busy", (status) => status.publish.accepted],
        ["Into Kafka", "good", (status) => status.kafka.confirmed],
      ),
    ),
    kafka.reachable && heldUp.length > 0 && table(HELD_UP_COLUMNS, heldUp, ({ topic }) => topic),
  );
}

export function outboxCard(outbox) {
  const tone = { relaying: "good", standby: "busy" }[outbox.state] ?? "warning";

  return card(
    ["Outbox ", badge(outbox.state, tone), " ", muted(`${outbox.database} · ${outbox.table}`)],
    outbox.state === "standby" && muted("Another pod is relaying"),
    element(
      "div.flow",
      figures({
        "In flight": number(outbox.in_flight),
        "Oldest row": moment(outbox.oldest_at) ?? "–",
        Relayed: number(outbox.relayed),
        "Dead-lettered": link(
          address("dead-letters", { source: "publish" }),
          number(outbox.dead_lettered),
        ),
      }),
      rateChart(["Relayed", "good", (status) => status.outbox.relayed]),
    ),
  );
}
