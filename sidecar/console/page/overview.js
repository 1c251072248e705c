// The first page: what needs attention, and then each part.

import { element } from "./dom.js";
import { count, number, sentence, size, words } from "./format.js";
import { outboxCard, publishingCard } from "./publishing.js";
import { subscriptionCards } from "./subscriptions.js";
import { troubles } from "./troubles.js";
import { address, heading, link, moment, muted } from "./widgets.js";

function tile(label, value, tone, ...detail) {
  return element(
    "div.tile",
    { class: tone },
    element("h2", label),
    element("strong", value),
    element("p", detail),
  );
}

function transactionsTile({ open, committed, rolled_back: rolledBack }) {
  const total = Object.values(open).reduce((sum, each) => sum + each);

  return tile(
    "Transactions",
    link(
      address("transactions"),
      open.stuck > 0 ? `${number(open.stuck)} stuck` : `${number(total)} open`,
    ),
    open.stuck > 0 ? "bad" : "good",
    `${number(committed)} committed, ${number(rolledBack)} rolled back`,
  );
}

function tiles({ kafka, journal, dead_letters: letters, transactions }) {
  const isCounted = letters.index.caught_up_at !== null;

  return element(
    "div.tiles",
    tile(
      "Kafka",
      kafka.reachable ? "Reachable" : "Unreachable",
      kafka.reachable ? "good" : "bad",
      `${count(kafka.confirmed, "record")} confirmed`,
    ),
    tile(
      journal.ephemeral ? "Journal (ephemeral)" : "Journal",
      journal.state === "ok"
        ? `${Math.round((100 * journal.size) / journal.max_size)}% full`
        : sentence(words(journal.state)),
      journal.state === "ok" ? "good" : "bad",
      `${size(journal.size)} of ${size(journal.max_size)}`,
    ),
    tile(
      "Dead letters",
      link(address("dead-letters"), isCounted ? number(letters.total) : "Not counted yet"),
      letters.total > 0 || !isCounted ? "warning" : "good",
      letters.waiting > 0
        ? `${number(letters.waiting)} more wait for Kafka`
        : "In the whole application",
    ),
    transactionsTile(transactions),
  );
}

export const overview = {
  title: "Overview",
  render({ status }) {
    const found = troubles(status);

    return [
      heading("Overview", muted("This pod started ", moment(status.started_at))),
      element("div.stack", found),
      tiles(status),
      publishingCard(status),
      status.outbox && outboxCard(status.outbox),
      subscriptionCards(status),
    ];
  },
};
