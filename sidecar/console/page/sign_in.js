// Shown in place of any page while the API wants a token.

import { field, refresh } from "./actions.js";
import { hasToken, keepToken } from "./api.js";
import { element } from "./dom.js";
import { banner, code } from "./widgets.js";

function onsubmit(event) {
  event.preventDefault();
  keepToken(new FormData(event.target).get("token").trim());
  refresh();
}

export function signIn() {
  return element(
    "form.card.sign-in",
    { onsubmit, "data-key": "sign-in" },
    element("h1", "This sidecar needs its token"),
    element(
      "p.muted",
      "It is the setting ",
      code("token"),
      ". This tab keeps it until you close it.",
    ),
    field("Token", {
      name: "token",
      type: "password",
      required: true,
      autofocus: true,
      pattern: "[ -~]+",
    }),
    element("button.primary", "Open the console"),
    element("div.stack", { role: "alert" }, hasToken() && banner("bad", "That token is wrong.")),
  );
}
