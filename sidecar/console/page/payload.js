// A message's value as JSON, text or hex.

import { refresh } from "./actions.js";
import { element } from "./dom.js";
import { size } from "./format.js";
import { isJson, prettyJson } from "./json.js";
import { button, card, empty, muted } from "./widgets.js";

const SHOWN_MAX = 256 * 1024;
const HEX_WIDTH = 16;
let chosen = {};

function utf8(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
}

function hexDump(bytes) {
  const hex = (value, width) => value.toString(16).padStart(width, "0");
  const letter = (byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".");
  const lines = [];

  for (let offset = 0; offset < bytes.length; offset += HEX_WIDTH) {
    const part = [...bytes.subarray(offset, offset + HEX_WIDTH)];
    const digits = part.map((byte) => hex(byte, 2)).join(" ");
    lines.push(`${hex(offset, 6)}  ${digits.padEnd(3 * HEX_WIDTH)} ${part.map(letter).join("")}`);
  }
  return lines.join("\n");
}

/** The forms that suit these bytes, the best first. */
function formsOf(bytes) {
  const text = utf8(bytes);
  const shown = bytes.subarray(0, SHOWN_MAX);
  const forms = {};

  if (text !== null && bytes.length <= SHOWN_MAX && isJson(text))
    forms.JSON = () => prettyJson(text);
  if (text === null) forms.Hex = () => hexDump(shown);
  forms.Text = () => new TextDecoder("utf-8", { ignoreBOM: true }).decode(shown);
  forms.Hex ??= () => hexDump(shown);
  return forms;
}

function download(name, bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));

  element("a", { href, download: `${name}.bin` }).click();
  URL.revokeObjectURL(href);
}

/** `message` is in the JSON form, with its payload in base64. */
export function payloadCard(id, message) {
  if (message.tombstone) return card("Value", [], empty("A tombstone", "The value is null."));
  if (message.base64 === "") return card("Value", [], empty("Empty", "The value has no bytes."));
  const bytes = Uint8Array.from(atob(message.base64), (character) => character.charCodeAt(0));
  const forms = formsOf(bytes);
  const form = chosen.id === id ? chosen.form : Object.keys(forms)[0];
  const choice = (name) => {
    const onclick = () => {
      chosen = { id, form: name };
      refresh();
    };
    return element("button", { onclick, "aria-pressed": String(name === form) }, name);
  };

  return card(
    ["Value ", muted(size(bytes.length))],
    [
      element(
        "div.choices",
        { role: "group", "aria-label": "Form" },
        Object.keys(forms).map(choice),
      ),
      button("Download", () => download(id, bytes)),
    ],
    element("pre", { tabindex: 0, class: form.toLowerCase(), "data-key": form }, forms[form]()),
    bytes.length > SHOWN_MAX &&
      element("footer", `This is the first ${size(SHOWN_MAX)}. Download it for the rest.`),
  );
}
