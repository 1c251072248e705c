// Calls to the sidecar that served this page.

const TIMEOUT_MS = 25_000;
const TOKEN = "outrider-token";

/** `status` is 0 if there was no answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// The token lasts as long as the tab, and is never put in an address or a cookie.
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/** "?a=1", without the parameters that have no value. */
export function queryText(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

/** A template tag that percent-encodes each value. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

function detailOf(response, text) {
  const isProblem = response.headers.get("Content-Type")?.includes("problem+json");
  return isProblem ? JSON.parse(text).detail : `the answer was HTTP ${response.status}`;
}

export async function request(method, target, { query = {}, body, parse = JSON.parse } = {}) {
  let response, text;
  try {
    response = await fetch(`v1/${target}${queryText(query)}`, {
      method,
      headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "the sidecar does not answer");
  }
  if (!response.ok) throw new ApiError(response.status, detailOf(response, text));
  return text === "" ? null : parse(text);
}

export const get = (target, query) => request("GET", target, { query });
export const post = (target, body) => request("POST", target, { body });
