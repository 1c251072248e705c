// What happens around a change: asking first, and telling the outcome.

import { element, show } from "./dom.js";
import { sentence } from "./format.js";
import { banner, button, row } from "./widgets.js";

const NOTICE_MS = 6000;
let noticeTimer;

/** Asks main.js to load and draw the page now. */
export const refresh = () => dispatchEvent(new Event("refresh"));

function notify(tone, text) {
  const notice = document.getElementById("notice");
  const dismiss = () => show(notice);

  clearTimeout(noticeTimer);
  show(notice, banner(tone, sentence(text), tone === "bad" && button("Dismiss", dismiss)));
  if (tone !== "bad") noticeTimer = setTimeout(dismiss, NOTICE_MS);
}

/** Makes a click handler of `work`, which returns what to tell, if anything. */
export const action = (work) => async () => {
  try {
    const outcome = await work();
    if (outcome) notify("good", outcome);
  } catch (error) {
    notify("bad", error.message);
  }
  refresh();
};

export const field = (label, attributes) => element("label", label, element("input", attributes));

/** Resolves to the values of the dialog's fields, or to null if the person backs out. */
export function confirm({ title, body, verb, kind = "primary" }) {
  const cancel = button("Cancel", () => dialog.close());
  const form = element(
    "form",
    { method: "dialog" },
    element("h2", { id: "question" }, title),
    body,
    row(cancel, element("button", { class: kind, value: "confirmed" }, verb)),
  );
  const dialog = element("dialog", { "aria-labelledby": "question" }, form);

  if (document.querySelector("dialog")) return null; // A double click asks once.
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue ? Object.fromEntries(new FormData(form)) : null);
      dialog.remove();
    };
  });
}
