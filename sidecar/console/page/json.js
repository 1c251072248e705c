// Reads JSON by its tokens, since JSON.parse would change numbers such as 1.10 and 2^64.

import { element } from "./dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const INDENT_MAX = 24; // Or deep nesting would take space by its square.

const opens = (token) => token === "{" || token === "[";
const closes = (token) => token === "}" || token === "]";

export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function coloured(token, next) {
  if (token.startsWith('"')) return element(next === ":" ? "span.name" : "span.string", token);
  if (token === ":") return ": ";
  return /^[-\w]/.test(token) ? element("span.literal", token) : token;
}

/** Valid JSON, indented and coloured, with every token as it was written. */
export function prettyJson(text) {
  let depth = 0;

  return text.match(TOKEN).map((token, index, tokens) => {
    const next = tokens[index + 1];
    const breaks = token === "," || opens(token) !== closes(next);

    depth += opens(token) - closes(next);
    return [coloured(token, next), breaks && `\n${"  ".repeat(Math.min(depth, INDENT_MAX))}`];
  });
}

/** As JSON.parse, but the value of each member called `name` is a string of its source. */
export function parseKeeping(name, text) {
  const tokens = text.match(TOKEN);
  const kept = [];

  for (let index = 0; index < tokens.length; index++) {
    if (tokens[index - 1] !== ":" || tokens[index - 2] !== `"${name}"`) {
      kept.push(tokens[index]);
      continue;
    }
    const start = index;
    let depth = Number(opens(tokens[index]));

    while (depth > 0) depth += opens(tokens[++index]) - closes(tokens[index]);
    kept.push(JSON.stringify(tokens.slice(start, index + 1).join("")));
  }
  return JSON.parse(kept.join(""));
}
