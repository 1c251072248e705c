// Replaying and discarding by filter: the count to confirm, and the progress.

import { action, confirm, field } from "./actions.js";
import { get, path, post, request } from "./api.js";
import { element } from "./dom.js";
import { count, number, sentence } from "./format.js";
import { badge, button, card, code, facts, moment, muted, table } from "./widgets.js";

const ENDED_SHOWN = 3;

export const CONSEQUENCES = {
  replay:
    "A replay goes through this pod to where the message failed. If it fails again, it stays here.",
  discard: "A discarded message is deleted for good, for every pod.",
};

/** A group's id tells a person nothing, so the group is spelt out where it is known. */
function conditions(filters, group) {
  const given = Object.entries(filters)
    .filter(([name]) => !group || name !== "group")
    .map(([name, value]) => [name === "error" ? "Error contains" : sentence(name), code(value)]);
  const ofGroup = group && {
    Error: group.error ? code(group.error) : "None given",
    Subscription: group.subscription && code(group.subscription),
    Topic: code(group.topic),
  };

  if (!group && given.length === 0) return facts({ Filter: "None: all of them" });
  return facts({ ...ofGroup, ...Object.fromEntries(given) });
}

/** Agreeing covers the letters counted, and none that come while the question is open. */
export async function startJob(verb, filters, group) {
  const {
    total,
    dead_letters: [newest],
  } = await get("dead-letters", { ...filters, limit: 1 });
  if (total === 0) return "No dead letter matches any more.";
  const until = new Date(Date.parse(newest.dead_at) + 1).toISOString();
  const answer = await confirm({
    title: `${sentence(verb)} ${count(total, "dead letter")}?`,
    body: [
      conditions(filters, group),
      element("p", CONSEQUENCES[verb]),
      verb === "replay" &&
        field("At most, per second", {
          name: "rate",
          type: "number",
          min: 0.001,
          step: "any",
          placeholder: "No limit",
        }),
    ],
    verb: `${sentence(verb)} ${number(total)}`,
    kind: verb === "discard" ? "danger" : "primary",
  });
  if (!answer) return null;
  await post(`dead-letters/${verb}`, { ...filters, until, rate: Number(answer.rate) || undefined });
  return `The ${verb} has started.`;
}

function stateBadge({ state, failed, skipped }) {
  if (state === "done") return badge(state, failed + skipped > 0 ? "warning" : "good");
  return badge(state, { running: "busy", failed: "bad" }[state]);
}

function progress({ matched, done, failed, skipped }) {
  return element("progress", {
    max: matched || 1,
    value: done + failed + skipped,
    "aria-label": "Progress",
  });
}

function tally({ matched, done, failed, skipped, last_error: lastError }) {
  return [
    `${number(done)} of ${number(matched)} resolved`,
    failed > 0 && `, ${number(failed)} failed`,
    skipped > 0 && `, ${number(skipped)} skipped`,
    lastError && muted(` · ${lastError}`),
  ];
}

function stopButton({ id, state }) {
  const stop = async () => {
    await request("DELETE", path`dead-letters/jobs/${id}`);
  };
  return state === "running" ? button("Stop", action(stop)) : null;
}

const COLUMNS = [
  ["Job", (job) => sentence(job.action)],
  ["State", stateBadge],
  ["Progress", progress],
  ["Outcome", tally, "wide"],
  ["Started", (job) => moment(job.started_at)],
  ["Action", stopButton],
];

export function jobsCard(jobs) {
  const shown = jobs.filter((job, index) => job.state === "running" || index < ENDED_SHOWN);

  return element(
    "div.stack",
    shown.length > 0 &&
      card(
        "Jobs on this pod",
        [],
        table(COLUMNS, shown, (job) => job.id),
      ),
  );
}
