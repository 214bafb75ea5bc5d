// Requests to the admin listener. Paths are relative, so the page also works behind a proxy.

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

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

// Throws a Refusal if the daemon says no, and another error if it does not answer.
export async function ask(path, { body, timeoutMs = 4000 } = {}) {
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(timeoutMs),
    body,
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}
