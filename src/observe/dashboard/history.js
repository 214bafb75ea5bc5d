// The last five minutes, a slot for each second. After the first time, only the news is fetched.
import { ask } from "./api.js";
import { ALL_PHASES } from "./phases.js";

const KEPT_SECONDS = 300;
const OVERLAP_SECONDS = 2;

function sampleOf(worker, index, seconds) {
  const phaseMs = ALL_PHASES.map((phase) => worker.phase_ms[phase][index]);
  const wallMs = phaseMs.reduce((sum, ms) => sum + ms, worker.wait_ms[index]) || 1;
  return {
    shares: phaseMs.map((ms) => ms / wallMs),
    lagP99: worker.lag_p99_ms[index],
    lagMax: worker.lag_max_ms[index],
    jobRate: worker.pool_jobs[index] / seconds,
    requestP99: worker.request_p99_ms[index],
    poolWaitP99: worker.pool_wait_p99_ms[index],
    poolRunP99: worker.pool_run_p99_ms[index],
  };
}

// Percentiles cannot be added up, so the worst worker's stand for all.
function combine(samples) {
  const sum = (pick) => samples.reduce((total, sample) => total + pick(sample), 0);
  const worst = (name) => Math.max(0, ...samples.map((sample) => sample[name]));
  return {
    shares: ALL_PHASES.map((_, i) => sum((sample) => sample.shares[i]) / (samples.length || 1)),
    lagP99: worst("lagP99"),
    lagMax: worst("lagMax"),
    jobRate: sum((sample) => sample.jobRate),
    requestP99: worst("requestP99"),
    poolWaitP99: worst("poolWaitP99"),
    poolRunP99: worst("poolRunP99"),
  };
}

function slotsOf({ times, seconds, workers }) {
  return times.map((end, index) => {
    const length = seconds[index] || 1;
    const samples = new Map(workers.map((worker) => [worker.id, sampleOf(worker, index, length)]));
    samples.set("all", combine([...samples.values()]));
    return { start: end - Math.round(1000 * length), end, samples };
  });
}

// `slots` brought up to `now`, which is by the daemon's clock.
export async function extendHistory(slots, now) {
  const missed = Math.ceil((now - (slots.at(-1)?.end ?? 0)) / 1000);
  const seconds = missed < 0 ? KEPT_SECONDS : Math.min(KEPT_SECONDS, missed + OVERLAP_SECONDS);
  const fresh = slotsOf(await ask("history", { query: { window: seconds }, timeoutMs: 15000 }));
  const freshFrom = fresh[0]?.start ?? now;
  const isKept = (slot) =>
    slot.end > now - 1000 * KEPT_SECONDS && (slot.start + slot.end) / 2 < freshFrom;
  return [...slots.filter(isKept), ...fresh];
}

// The samples of one worker, or of "all", that end after `from`.
export function samplesSince(slots, worker, from) {
  return slots
    .filter((slot) => slot.end > from && slot.samples.has(worker))
    .map(({ start, end, samples }) => ({ start, end, ...samples.get(worker) }));
}
