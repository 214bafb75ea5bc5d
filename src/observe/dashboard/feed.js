// The latest answer of an endpoint that reads the stored history. It is fetched apart from the live
// numbers, so that a slow disk under the history holds up nothing else on the page.
import { ask } from "./api.js";

const TIMEOUT_MS = 15e3;

export class Feed {
  constructor(path, onNews) {
    Object.assign(this, { path, onNews });
    this.follow();
  }

  // `subject` names what is wanted, and is undefined for nothing. An answer about another subject
  // is dropped at once. One about the same subject stays until `query` has brought a newer one.
  follow(subject, query, maxAgeMs) {
    const key = JSON.stringify(subject);
    if (!this.slot || key !== this.slot.key) this.slot = { key, askedAt: -Infinity };
    if (subject && performance.now() - this.slot.askedAt >= maxAgeMs) this.fetch(this.slot, query);
  }

  async fetch(slot, query) {
    const askedAt = performance.now();
    slot.askedAt = Infinity;
    try {
      slot.answer = await ask(this.path, { query, timeoutMs: TIMEOUT_MS });
      Object.assign(slot, { askedAt, failure: undefined });
    } catch (failure) {
      Object.assign(slot, { askedAt: -Infinity, failure });
    }
    if (slot === this.slot) this.onNews(slot.answer);
  }

  get answer() {
    return this.slot.answer;
  }

  get failure() {
    return this.slot.failure;
  }
}
