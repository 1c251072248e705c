// What in a status needs a person, the gravest first.

import { count } from "./format.js";
import { address, banner, link } from "./widgets.js";

const JOURNAL_STATES = {
  full: "The journal is full.",
  disk_full: "The journal's disk is full.",
  failing: "The journal cannot be written.",
};

function* ofJournal({ state, error, damage }) {
  if (state !== "ok") yield ["bad", JOURNAL_STATES[state], "Publishes are refused. ", error];
  if (damage) {
    const lost = count(damage.lost_messages, "message");
    yield [
      "bad",
      "The journal was damaged.",
      `${lost} found missing. A copy is in ${damage.copy}.`,
    ];
  }
}

function* ofSubscription({ name, breaker_open: breakerOpen, consumer, mirror }) {
  if (mirror?.error) yield ["bad", `The mirror ${name} is held up.`, mirror.error];
  if (breakerOpen) {
    const advice = "It is probed every few seconds, and no attempts are spent meanwhile.";
    yield ["bad", `The application fails all messages of ${name}.`, advice];
  }
  if (consumer.error) yield ["warning", `${name} has trouble with Kafka.`, consumer.error];
}

function* ofOutbox({ error, topics }) {
  if (error) yield ["bad", "The outbox table cannot be relayed.", error];
  for (const { topic, error: why } of topics) {
    if (why) yield ["warning", `Outbox rows for ${topic} are waiting.`, why];
  }
}

function* find(status) {
  const stuck = status.transactions.open.stuck;

  yield* ofJournal(status.journal);
  if (!status.kafka.reachable) yield ["bad", "Messages wait for Kafka.", status.kafka.error];
  else if (status.dead_letters.trouble) {
    yield ["bad", "Dead letters cannot be written.", status.dead_letters.trouble];
  }
  if (status.dead_letters.expiring) {
    const advice = `Set the cleanup.policy of ${status.dead_letters.topic} to compact.`;
    yield ["warning", "Dead letters will expire.", advice];
  }
  if (status.outbox) yield* ofOutbox(status.outbox);
  if (stuck > 0) {
    const list = link(address("transactions", { state: "stuck" }), "See why");
    yield ["bad", `${count(stuck, "transaction")} cannot finish.`, list];
  }
  for (const subscription of status.subscriptions) yield* ofSubscription(subscription);
  for (const { topic, error } of status.publish.topics) {
    if (error && status.kafka.reachable) yield ["warning", `Kafka does not take ${topic}.`, error];
  }
  if (status.state !== "running") {
    yield ["warning", `The sidecar is ${status.state}.`, "It delivers again after a restart."];
  }
}

export const troubles = (status) => [...find(status)].map((trouble) => banner(...trouble));
