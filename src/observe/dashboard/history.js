// /history as samples for the charts. The last five minutes are kept here, a slot for each second, so
// that after the first time only the news is fetched.
import { ask } from "./api.js";
import { ALL_PHASES } from "./phases.js";
import { LIVE_SECONDS } from "./view.js";

const OVERLAP_SECONDS = 2;

function sampleOf(worker, index, seconds) {
  const phaseMs = ALL_PHASES.map((phase) => worker.phase_ms[phase][index]);
  const wallMs = phaseMs.reduce((sum, ms) => sum + ms, worker.wait_ms[index]) || 1;
  return {
    shares: phaseMs.map((ms) => ms / wallMs),
    requestRate: worker.requests[index] / seconds,
    lagP99: worker.lag_p99_ms[index],
    lagMax: worker.lag_max_ms[index],
    jobRate: worker.pool_jobs[index] / seconds,
    requestMax: worker.request_max_ms[index],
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
    requestRate: sum((sample) => sample.requestRate),
    lagP99: worst("lagP99"),
    lagMax: worst("lagMax"),
    jobRate: sum((sample) => sample.jobRate),
    requestMax: worst("requestMax"),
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
  const seconds = missed < 0 ? LIVE_SECONDS : Math.min(LIVE_SECONDS, missed + OVERLAP_SECONDS);
  const fresh = slotsOf(await ask("history", { query: { window: seconds }, timeoutMs: 15000 }));
  const freshFrom = fresh[0]?.start ?? now;
  const isKept = (slot) =>
    slot.end > now - 1000 * LIVE_SECONDS && (slot.start + slot.end) / 2 < freshFrom;
  return [...slots.filter(isKept), ...fresh];
}

export const periodOf = ({ since, until }) => ({
  since: Date.parse(since),
  until: Date.parse(until),
});

// The samples in an answer from the stored history, and an empty one for each stretch that has none.
export function storedSamples(answer, worker) {
  const { since, until } = periodOf(answer);
  const columns = answer.workers.find(({ id }) => id === worker) ?? answer.total;
  const samples = [];
  const fillGapUpTo = (end) => {
    const start = samples.at(-1)?.end ?? since;
    if (end - start > 1000 * (answer.step_seconds / 2 + 1))
      samples.push({ start, end, isGap: true, ...combine([]) });
  };
  answer.times.forEach((end, index) => {
    const seconds = answer.seconds[index];
    const start = end - Math.round(1000 * seconds);
    fillGapUpTo(start);
    samples.push({ start, end, ...sampleOf(columns, index, seconds) });
  });
  fillGapUpTo(until);
  return samples;
}

// The samples of one worker, or of "all", that end after `from`.
export function samplesSince(slots, worker, from) {
  return slots
    .filter((slot) => slot.end > from && slot.samples.has(worker))
    .map(({ start, end, samples }) => ({ start, end, ...samples.get(worker) }));
}
