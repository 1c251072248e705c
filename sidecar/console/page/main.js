// Picks the page for the address, and keeps it fresh.
//
// A page has a `title` and `render`, and may have `load` for data beyond the status, `head` for
// what shows even without that data, `missing` for a 404, and `isSettled` to stop reloading.

import { action } from "./actions.js";
import { forgetToken, get, hasToken } from "./api.js";
import { record } from "./chart.js";
import { element, show } from "./dom.js";
import { number, sentence } from "./format.js";
import { letter } from "./letter.js";
import { letters } from "./letters.js";
import { overview } from "./overview.js";
import { signIn } from "./sign_in.js";
import { transaction } from "./transaction.js";
import { transactions } from "./transactions.js";
import { address, badge, banner, button, empty, muted } from "./widgets.js";

const REFRESH_MS = 2000;
const SECTIONS = new Map([
  ["", { list: overview }],
  ["dead-letters", { list: letters, item: letter, alarm: (status) => status.dead_letters.total }],
  [
    "transactions",
    { list: transactions, item: transaction, alarm: (status) => status.transactions.open.stuck },
  ],
]);

const part = (id) => document.getElementById(id);
const sidecar = { status: null, error: null, seenAt: null };
let visit = visitAddress();

function visitAddress() {
  const [, name = "", id = "", query] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)(.*)$/) ?? [];
  const section = SECTIONS.has(name) ? name : "";
  const { list, item } = SECTIONS.get(section);

  return {
    section,
    page: (id && item) || list,
    id: new URLSearchParams(`id=${id.replaceAll("+", "%2B")}`).get("id"), // This cannot throw.
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

function navigation(status) {
  return [...SECTIONS].map(([name, { list, alarm }]) =>
    element(
      "a",
      { href: address(name), "aria-current": name === visit.section && "page" },
      list.title,
      alarm?.(status) > 0 && badge(number(alarm(status)), "bad"),
    ),
  );
}

const identity = ({ status, error }) => [
  element("strong", status.app),
  muted(`v${status.version}`),
  error ? badge("offline", "bad") : badge("live", "good"),
  hasToken() && button("Sign out", action(forgetToken), "small"),
];

function lostContact({ error, seenAt }) {
  const age = seenAt && `What you see is from ${seenAt.toLocaleTimeString()}. `;
  return banner(
    "bad",
    `${sentence(error.message)}.`,
    age,
    "Is it running, and its port still forwarded? Trying again…",
  );
}

function content(context) {
  const { page, data, error } = context;

  if (error?.status === 404 && page.missing) return element("section.card", page.missing());
  if (error)
    return element(
      "section.card",
      { role: "alert" },
      empty("This cannot be shown", sentence(error.message)),
    );
  return data || !page.load ? page.render(context) : element("p.empty", "Loading…");
}

function draw() {
  const isLocked = sidecar.error?.status === 401;
  const status = !isLocked && sidecar.status;
  const context = { ...visit, status };

  document.title = [visit.page.title, status?.app, "Outrider"].filter(Boolean).join(" · ");
  show(part("navigation"), status && navigation(status));
  show(part("identity"), status && identity(sidecar));
  show(part("connection"), sidecar.error && !isLocked && lostContact(sidecar));
  show(
    part("view"),
    isLocked && signIn(),
    status && [visit.page.head?.(context), content(context)],
  );
}

async function loadStatus() {
  try {
    Object.assign(sidecar, { status: await get("status"), error: null, seenAt: new Date() });
    record(sidecar.status);
  } catch (error) {
    sidecar.error = error;
  }
  draw();
}

/** Of overlapping loads only the last counts. What was loaded outlasts a lost connection. */
async function loadPage() {
  const current = visit;
  const loading = (current.loading = current.page.load?.(current));
  const outcome = await loading?.then(
    (data) => ({ data, error: null }),
    (error) => (error.status === 0 && current.data ? {} : { data: null, error }),
  );

  if (current.loading !== loading) return;
  Object.assign(current, outcome, { loading: null });
  draw();
}

async function keepFresh() {
  if (!document.hidden && sidecar.error?.status !== 401) {
    // The page loads on its own, so that a slow Kafka does not hold up the status.
    if (!visit.loading && !(visit.data && visit.page.isSettled?.(visit.data))) loadPage();
    await loadStatus();
  }
  setTimeout(keepFresh, REFRESH_MS);
}

addEventListener("refresh", () => Promise.all([loadPage(), loadStatus()]));
addEventListener("hashchange", () => {
  const before = visit;

  visit = visitAddress();
  draw();
  loadPage();
  if (visit.page !== before.page) scrollTo(0, 0);
  if (visit.page !== before.page || document.activeElement === document.body)
    part("view").focus({ preventScroll: true });
});
keepFresh();
