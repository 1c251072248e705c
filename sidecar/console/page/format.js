// Numbers, sizes and times as people read them.

export const number = (value) => value.toLocaleString("en-US");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const rate = (value) =>
  `${value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 1 : 0 })}/s`;

function scaled(value, units) {
  const [step, unit] = units.findLast(([least]) => value >= least) ?? units[0];
  const digits = value < 10 * step && step > 1 ? 1 : 0;
  return `${Number((value / step).toFixed(digits))} ${unit}`;
}

const SIZES = ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, power) => [1024 ** power, unit]);
const DURATIONS = [
  [1, "ms"],
  [1000, "s"],
  [60_000, "min"],
  [3_600_000, "h"],
  [86_400_000, "d"],
];

export const size = (bytes) => scaled(bytes, SIZES);
export const duration = (milliseconds) => scaled(milliseconds, DURATIONS);

export const age = (seconds) => (seconds > 0 ? duration(1000 * seconds) : "–");

export function relative(time) {
  const past = Math.round((Date.now() - new Date(time)) / 1000) * 1000;
  if (past === 0) return "just now";
  return past > 0 ? `${duration(past)} ago` : `in ${duration(-past)}`;
}

/** "rolled_back" gives "rolled back". */
export const words = (name) => name.replaceAll("_", " ");

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
