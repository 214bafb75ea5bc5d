// Has the daemon run a scenario, and stop it again.
import { ask } from "../api.js";

// Beyond the daemon's limit on a run, which it may repeat to find the other side of a race.
const GRACE_MS = 120e3;
const STOP_RETRY_MS = 100;

// `outcome` resolves to {run} or to {failure}. After `stop()`, the run has its steps up to then.
export function startRun(body, { model, worker, limitMs }) {
  const id = 1 + Math.floor(Math.random() * 2 ** 31);
  const query = { model, worker, id, races: 1 };
  let isAnswered = false;
  const outcome = ask("scenario", { query, body, timeoutMs: limitMs + GRACE_MS })
    .then(
      (run) => ({ run }),
      (failure) => ({ failure }),
    )
    .finally(() => (isAnswered = true));

  // The order to stop travels on another connection, and may arrive before the run does.
  async function stop() {
    if (isAnswered) return;
    const answer = await ask("scenario/stop", { query: { id }, body: "" }).catch(() => ({}));
    if (!answer.stopped) setTimeout(stop, STOP_RETRY_MS);
  }
  return { outcome, stop };
}
