// The pieces that every page is made of. A tone is "good", "warning", "bad", "busy" or none.

import { queryText } from "./api.js";
import { element } from "./dom.js";
import { relative, words } from "./format.js";

/** The address of one of the console's pages. */
export const address = (page, query = {}) => `#/${page}${queryText(query)}`;

export const link = (href, ...text) => element("a", { href }, text);
export const muted = (...text) => element("span.muted", text);
export const code = (...text) => element("code", text);
export const badge = (state, tone) => element("span.badge", { class: tone }, words(state));
export const row = (...children) => element("div.row", children);

export function button(label, onclick, kind) {
  return element("button", { type: "button", class: kind, onclick, "data-key": kind }, label);
}

export const moment = (time) =>
  time && element("time", { datetime: time, title: time }, relative(time));

export const heading = (title, ...actions) =>
  element("div.heading", element("h1", title), row(actions));

export function card(title, actions, ...body) {
  const head = element("header", element("h2", title), row(actions));
  return element("section.card", head, body);
}

export const empty = (title, ...advice) =>
  element("div.empty", element("strong", title), element("p", advice));

export const banner = (tone, title, ...detail) =>
  element("div.banner", { class: tone }, element("strong", title), " ", detail);

function definitions(selector, pairs) {
  const known = Object.entries(pairs).filter(([, value]) => (value ?? false) !== false);
  return element(
    selector,
    known.map(([name, value]) => element("div", element("dt", name), element("dd", value))),
  );
}

/** Both take values by their names, and leave out those that are missing. */
export const facts = (pairs) => definitions("dl.facts", pairs);
export const figures = (pairs) => definitions("dl.figures", pairs);

/** A column is [heading, what it shows of an item, its class]. */
export function table(columns, items, keyOf = () => null) {
  const head = columns.map(([name, , kind]) => element("th", { scope: "col", class: kind }, name));
  const line = (item) =>
    element(
      "tr",
      { "data-key": keyOf(item) },
      columns.map(([, cell, kind]) => element("td", { class: kind }, cell(item) ?? muted("–"))),
    );
  return element(
    "div.scroller",
    element("table", element("thead", element("tr", head)), element("tbody", items.map(line))),
  );
}

/** Links to the first and the next page of a list. */
export function pager(page, query, next) {
  const step = (label, cursor) =>
    element("a.button", { href: address(page, { ...query, cursor }), "data-key": label }, label);
  return [query.cursor ? step("First page", null) : null, next && step("Next page", next)];
}

/** A key, or a header's name or value: null, empty and binary ones each look different. */
export function bytesLabel(text, base64) {
  if (base64 !== undefined) return [code(base64), " ", muted("base64")];
  return text ? code(text) : muted(text === null ? "null" : "empty");
}
