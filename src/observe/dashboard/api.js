// Requests to the admin listener. Paths are relative, so the pages also work behind a proxy.
import { printable } from "./format.js";

const TOKEN_KEY = "phased-token";

export class Refusal extends Error {
  constructor(status, text) {
    let body;
    try {
      body = JSON.parse(text);
    } catch {
      body = { error: text.trim().slice(0, 200) };
    }
    super(body?.error || `status ${status}`);
    this.status = status;
    this.body = body;
  }
}

export const reasonFor = (failure) =>
  failure instanceof Refusal ? printable(failure.message) : "phased is not answering";

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

// Throws a Refusal if the daemon says no, and another error if it does not answer.
async function request(path, { query = {}, body, timeoutMs = 4000, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const response = await fetch(given.length ? `${path}?${new URLSearchParams(given)}` : path, {
    method: body === undefined ? "GET" : "POST",
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {},
    cache: "no-store",
    signal: signal ?? AbortSignal.timeout(timeoutMs),
    body,
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

export const ask = async (path, options) => (await request(path, options)).json();

// A plain link could not carry the token.
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path, { timeoutMs: 30e3 })).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}

export const workerQuery = (worker) => (worker === "all" ? undefined : worker);

// A period in milliseconds, as the endpoints take it.
export const periodQuery = ({ since, until }) => ({
  since: since === undefined ? undefined : (since / 1000).toFixed(3),
  until: until === undefined ? undefined : (until / 1000).toFixed(3),
});
