// The overview's card for each subscription.

import { action } from "./actions.js";
import { path, post } from "./api.js";
import { rateChart } from "./chart.js";
import { element } from "./dom.js";
import { age, count, number } from "./format.js";
import { address, badge, button, card, code, empty, figures, link, muted } from "./widgets.js";

function pauseButton({ name, paused }) {
  const change = async () => {
    await post(path`subscriptions/${name}/${paused ? "resume" : "pause"}`);
    return `Subscription ${name} is ${paused ? "resumed" : "paused"} on this pod.`;
  };
  return button(paused ? "Resume" : "Pause", action(change));
}

function stateBadge({ state, breaker_open: breakerOpen, mirror }) {
  if (state !== "running") return badge(state, "warning");
  if (mirror) return badge(mirror.state, mirror.state === "copying" ? "good" : "warning");
  return breakerOpen ? badge("breaker open", "bad") : badge(state, "good");
}

const deadLettered = ({ name, dead_lettered: total }) =>
  link(address("dead-letters", { subscription: name }), number(total));

function subscriptionCard(subscription, index) {
  const { name, mode, topics, partitions } = subscription;
  const own = (status) => status.subscriptions[index];

  return card(
    [
      name,
      " ",
      stateBadge(subscription),
      " ",
      muted(
        `${mode} · ${topics.join(", ")} · ${count(partitions.length, "partition")} on this pod`,
      ),
    ],
    pauseButton(subscription),
    element(
      "div.flow",
      figures({
        Backlog: number(subscription.backlog),
        "Oldest unacked": age(subscription.oldest_unacked_seconds),
        "In flight": number(subscription.in_flight),
        Retrying: number(subscription.retrying),
        Acked: number(subscription.acked),
        "Dead-lettered": deadLettered(subscription),
      }),
      rateChart(
        ["Acked", "good", (status) => own(status).acked],
        ["Failed", "bad", (status) => own(status).failed + own(status).rejected],
        ["Not now", "warning", (status) => own(status).deferred],
      ),
    ),
  );
}

function mirrorCard(subscription, index) {
  const { name, topics, mirror } = subscription;
  const route = `${mirror.site} → ${mirror.far_site ?? mirror.brokers}`;
  const own = (status) => status.subscriptions[index].mirror;

  return card(
    [name, " ", stateBadge(subscription), " ", muted(`mirror · ${route} · ${topics.join(", ")}`)],
    pauseButton(subscription),
    element(
      "div.flow",
      figures({
        Backlog: number(subscription.backlog),
        Lag: age(mirror.lag_seconds),
        "In flight": number(subscription.in_flight),
        Copied: number(mirror.copied),
        Skipped: number(mirror.skipped),
        "Dead-lettered": deadLettered(subscription),
      }),
      rateChart(
        ["Copied", "good", (status) => own(status).copied],
        ["Skipped", "busy", (status) => own(status).skipped],
      ),
    ),
  );
}

function noSubscriptions() {
  const advice = ["To consume, list topics under ", code("subscriptions"), " in the settings."];
  return card("Subscriptions", [], empty("This sidecar only publishes", advice));
}

export function subscriptionCards({ subscriptions }) {
  if (subscriptions.length === 0) return noSubscriptions();
  return subscriptions.map((each, index) =>
    (each.mirror ? mirrorCard : subscriptionCard)(each, index),
  );
}
