// Holds the dashboard's state, refreshes it every second, and wires the controls to it.
import { Refusal, ask, download, hasToken, periodQuery, workerQuery } from "./api.js";
import { showBanner } from "./banner.js";
import { byId, onChange, setText, syncOptions } from "./dom.js";
import { Feed } from "./feed.js";
import { showFigures } from "./figures.js";
import { startFrame } from "./frame.js";
import { extendHistory } from "./history.js";
import { listenToIncidents, question, showIncidents } from "./incidents.js";
import {
  abandonStallsBefore,
  fetchStall,
  fetchStalls,
  knownStall,
  remember,
} from "./stall-store.js";
import { chosenStall, listenToStalls, showStalls } from "./stalls.js";
import { showTrends } from "./trends.js";
import { PERIODS, isLive, liveSeconds, putInAddress, shownPeriod, viewInAddress } from "./view.js";

const REFRESH_MS = 1000;
// The answer about a time this long ago hardly changes, and is only asked for this often.
const SETTLED_MS = 60e3;
const CHART_POINTS = 300;
const INCIDENTS_MARKED = 1000;
// The admin listener has a thread of its own, so silence this long is about the whole process.
const LATE_MS = 1200;

const state = {
  view: viewInAddress(),
  stats: undefined,
  slots: [],
  failure: undefined,
  isLate: false,
  stallsAnswer: undefined, // for this view
  stallsFailure: undefined,
  stored: new Feed("history", render),
  incidents: new Feed("incidents", () => {
    followAnswers();
    render();
  }),
  why: new Feed("why", (answer) => {
    answer?.stalls.forEach(remember);
    render();
  }),
  paused: false,

  // The stretch that the user wants explained: a chart's, or the chosen stall's.
  get asked() {
    const stall = knownStall(this.view.stall);
    return this.view.at ?? (stall && { since: stall.start, until: Math.ceil(stall.end) });
  },
};

const actions = {
  onWorker: (id) => chooseWorker(id === state.view.worker ? "all" : id),
  onStretch: explainStretch,
};

function render() {
  const { stats, view } = state;
  if (stats || state.failure || state.isLate) showBanner(state);
  byId("panels").hidden = !stats;
  const periods = Object.entries(PERIODS).map(([key, { name }]) => [key, `Last ${name}`]);
  syncOptions(byId("period"), periods, view.period);
  byId("to-now").hidden = !view.end;
  setText(byId("pause"), state.paused ? "Resume" : "Pause");
  if (!stats) return;
  const workers = stats.workers.map(({ id }) => [id, `Worker ${id}`]);
  syncOptions(byId("worker"), [["all", "All workers"], ...workers], view.worker);
  showFigures(state);
  showTrends(state, actions);
  showIncidents(state, actions);
  showStalls(state, changeView);
  // A program that only borrows the admin endpoints has no scenarios.
  byId("pages").hidden = !stats.routes.includes("/scenario/examples");
  byId("to-visualiser").href = `visualiser${view.worker === "all" ? "" : `#worker=${view.worker}`}`;
}

// A long period costs the daemon more to read, and its chart moves slowly.
const maxAgeFor = ({ period }) =>
  Math.min(SETTLED_MS, Math.max(REFRESH_MS, (1000 * PERIODS[period].seconds) / CHART_POINTS / 3));

// What these two ask depends on the incidents and events of the period.
function followAnswers() {
  const { worker, period, end } = state.view;
  const query = {
    ...periodQuery(shownPeriod(state)),
    points: CHART_POINTS,
    worker: workerQuery(worker),
  };
  state.stored.follow(
    isLive(state) ? undefined : [worker, period, end],
    query,
    maxAgeFor(state.view),
  );
  const isSettled = Date.parse(state.why.answer?.until) < Date.parse(state.stats.time) - SETTLED_MS;
  const [subject, whyQuery] = question(state);
  state.why.follow(subject, whyQuery, isSettled ? SETTLED_MS : REFRESH_MS);
}

function followHistory() {
  const { period, end } = state.view;
  const query = { ...periodQuery(shownPeriod(state)), limit: INCIDENTS_MARKED };
  state.incidents.follow([period, end], query, maxAgeFor(state.view));
  followAnswers();
}

async function fetchStats(view) {
  const lateness = setTimeout(() => {
    state.isLate = true;
    render();
  }, LATE_MS);
  const query = { window: liveSeconds(view) };
  return ask("stats", { query }).finally(() => clearTimeout(lateness));
}

async function fetchLive(view) {
  const stats = await fetchStats(view);
  const restarted = stats.start_time !== state.stats?.start_time;
  if (restarted) abandonStallsBefore(Date.parse(stats.start_time));
  const slots = await extendHistory(restarted ? [] : state.slots, Date.parse(stats.time));
  return { stats, slots };
}

async function fetchChosenStalls({ stats, view }) {
  const { worker, upTo, at } = view;
  const [listed, clicked] = await Promise.all([
    fetchStalls({ worker, until: upTo ?? (state.paused ? Date.parse(stats.time) : undefined) }),
    at && fetchStalls({ worker, ...at }),
  ]);
  const key = view.stall ?? chosenStall({ stats, view })?.key;
  if (key) await fetchStall(key);
  return { stallsAnswer: clicked ?? listed, stallsFailure: undefined };
}

// A paused page keeps its numbers, unless they are for another period.
async function fetchNews() {
  let { view } = state;
  const keepsStats = state.paused && state.stats.window_seconds === liveSeconds(view);
  const { stats, slots } = keepsStats ? state : await fetchLive(view);
  if (!stats.workers.some(({ id }) => id === view.worker)) view = { ...view, worker: "all" };
  // Stalls come from the stored history, which can fail alone.
  const stalls = await fetchChosenStalls({ stats, view }).catch((stallsFailure) => {
    if (keepsStats && !(stallsFailure instanceof Refusal)) throw stallsFailure;
    return { stallsFailure };
  });
  return { view, stats, slots, ...stalls, failure: undefined };
}

let timer;
let latestRefresh = 0;

function stopRefreshing() {
  clearTimeout(timer);
  return ++latestRefresh;
}

async function refresh() {
  const turn = stopRefreshing();
  const news = await fetchNews().catch((failure) => ({ failure }));
  if (turn !== latestRefresh) return;
  if (!document.hidden && !state.paused) timer = setTimeout(refresh, REFRESH_MS);
  Object.assign(state, news, { isLate: false });
  if (!state.failure) followHistory();
  render();
}

// What the page knows is shown at once, and the daemon's answer follows.
function changeView(changes) {
  state.view = { ...state.view, ...changes };
  state.stallsAnswer = undefined;
  putInAddress(state.view);
  if (state.stats) followHistory();
  render();
  return refresh();
}

function chooseWorker(worker) {
  const keepsStall = worker === "all" || chosenStall(state)?.worker === worker;
  changeView({ worker, stall: keepsStall ? state.view.stall : undefined });
}

async function explainStretch(at, section) {
  await changeView({ at, upTo: at.until, stall: undefined });
  byId(section).scrollIntoView({ block: "nearest" });
}

function togglePause() {
  if (!state.stats) return;
  state.paused = !state.paused;
  if (state.paused) stopRefreshing();
  else refresh();
  render();
}

function saveRawAnswer(event) {
  if (!hasToken() || !event.target.href) return;
  event.preventDefault();
  download(event.target.getAttribute("href"), event.target.dataset.file).catch(refresh);
}

onChange("worker", (value) => chooseWorker(value === "all" ? value : Number(value)));
onChange("period", (period) => changeView({ period }));
byId("to-now").addEventListener("click", () =>
  changeView({ end: undefined, upTo: undefined, at: undefined, stall: undefined }),
);
byId("pause").addEventListener("click", togglePause);
byId("raw-links").addEventListener("click", saveRawAnswer);
document.addEventListener("visibilitychange", () => document.hidden || state.paused || refresh());
window.addEventListener("hashchange", () => changeView(viewInAddress()));
window.addEventListener("resize", render);
listenToIncidents(state, changeView);
listenToStalls(state, changeView);
startFrame(refresh);
refresh();
