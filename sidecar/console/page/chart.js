// Rates, worked out from the counters in the statuses that this tab has seen.

import { element } from "./dom.js";
import { rate } from "./format.js";

const SPAN_MS = 120_000;
const FIRST_SPAN_MS = 20_000;
const STEP_MIN_MS = 900;
let samples = [];

export function record(status) {
  const at = performance.now();
  const last = samples.at(-1);

  if (last?.status.started_at !== status.started_at)
    samples = []; // A restart zeroes the counters.
  else if (at - last.at < STEP_MIN_MS) return;
  samples = [...samples.filter((sample) => at - sample.at <= SPAN_MS), { at, status }];
}

/** The first rate is given for both ends of its interval, since one point draws no line. */
function ratesOf(counter) {
  const ageOf = ({ at }) => samples.at(-1).at - at;
  const rates = samples.slice(1).map((sample, index) => {
    const before = samples[index];
    const growth = Math.max(counter(sample.status) - counter(before.status), 0);
    return { age: ageOf(sample), value: (1000 * growth) / (sample.at - before.at) };
  });
  return rates.length > 0 ? [{ ...rates[0], age: ageOf(samples[0]) }, ...rates] : [];
}

/** The next of 1, 2, 5, 10, 20 and so on. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value);
}

function curve({ rates, tone }, top, span) {
  const x = ({ age }) => (100 * (1 - age / span)).toFixed(2);
  const y = ({ value }) => (100 * (1 - value / top)).toFixed(2);
  const line = `M${rates.map((point) => `${x(point)},${y(point)}`).join("L")}`;

  if (rates.every(({ value }) => value === 0)) return null;
  return [
    element("path.area", { class: tone, d: `${line}V100H${x(rates[0])}Z` }),
    element("path.line", { class: tone, d: line }),
  ];
}

function legend({ label, tone, rates }) {
  const now = rates.length > 0 ? rate(rates.at(-1).value) : "…";
  return element("span.legend", { class: tone }, label, " ", element("strong", now));
}

/** Each line is [label, tone, a function that reads its counter from a status]. */
export function rateChart(...lines) {
  const series = lines.map(([label, tone, counter]) => ({ label, tone, rates: ratesOf(counter) }));
  const top = ceiling(Math.max(1, ...series.flatMap(({ rates }) => rates.map((r) => r.value))));
  const span = Math.max(series[0].rates[0]?.age ?? 0, FIRST_SPAN_MS);
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  const curves = samples.length > 1 && series.map((each) => curve(each, top, span)).reverse();

  return element(
    "figure.chart",
    element("figcaption", series.map(legend)),
    element(
      "div.plot",
      element("div.scale", element("span", rate(top)), element("span", "0")),
      element("svg", frame, curves),
      element(
        "div.span",
        element("span", `${Math.round(span / 1000)} s ago`),
        element("span", "now"),
      ),
    ),
  );
}
