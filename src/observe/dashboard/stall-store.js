// Every stall that the page has heard of. Lists are drawn from here, so that they can still be
// filtered and read when the daemon has gone, or has restarted and forgotten them.
import { Refusal, ask, periodQuery, workerQuery } from "./api.js";

export const STALLS_LISTED = 100;
const STALLS_KEPT = 2000;

// By key, the one that was heard of last at the end.
const known = new Map();
const lackingTimeline = new Set();
let isFetchingTimelines = false;

// A daemon that keeps no history counts ids from 1 at each start, so a key also has the time.
const keyOf = ({ id, time }) => `${id}-${Date.parse(time)}`;
const idIn = (key) => key.split("-")[0];
export const startIn = (key) => Number(key.split("-")[1]);

export function remember(news) {
  const key = keyOf(news);
  const start = startIn(key);
  const old = known.get(key);
  known.delete(key);
  known.set(key, { ...old, ...news, key, start, end: start + news.ms });
  if (known.size > STALLS_KEPT) known.delete(known.keys().next().value);
  if (news.timeline) lackingTimeline.delete(key);
  else if (!old?.timeline || old.in_progress !== news.in_progress) lackingTimeline.add(key);
}

// A stall that was in progress when an earlier daemon was last heard from will never end.
export function abandonStallsBefore(startTime) {
  for (const stall of known.values())
    if (stall.in_progress && stall.start < startTime) stall.unfinished = true;
}

export const knownStall = (key) => known.get(key);

// Those that overlap the period, newest first.
export function knownStalls({ worker, since = 0, until = Infinity }) {
  return [...known.values()]
    .filter((stall) => worker === "all" || stall.worker === worker)
    .filter((stall) => stall.start <= until && stall.end >= since)
    .sort((a, b) => b.start - a.start || b.id - a.id);
}

// Gets one stall with its timeline. Returns whether the daemon still has it.
export async function fetchStall(key) {
  const { stalls } = await ask("stalls", { query: { id: idIn(key) } }).catch((error) => {
    if (error instanceof Refusal && error.status === 404) return { stalls: [] };
    throw error;
  });
  const stall = stalls.find((one) => keyOf(one) === key);
  if (stall) remember(stall);
  lackingTimeline.delete(key);
  return stall !== undefined;
}

// One at a time, the newest first, behind the page's own requests.
async function fetchTimelines() {
  if (isFetchingTimelines) return;
  isFetchingTimelines = true;
  try {
    while (lackingTimeline.size) await fetchStall([...lackingTimeline].at(-1));
  } catch {
    // The next list that arrives starts this again.
  }
  isFetchingTimelines = false;
}

// Gets one more than is listed, which shows whether there are older ones.
export async function fetchStalls({ worker, ...period }) {
  const query = {
    ...periodQuery(period),
    worker: workerQuery(worker),
    limit: STALLS_LISTED + 1,
  };
  const answer = await ask("stalls", { query });
  answer.stalls.forEach(remember);
  fetchTimelines();
  return answer;
}

export async function tracePath(key) {
  if (!(await fetchStall(key))) throw new Refusal(404, "the daemon no longer has this stall");
  return `trace?stall=${idIn(key)}`;
}
