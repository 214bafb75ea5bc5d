// Holds the page's state, refreshes it every second, and wires the controls to it.
import { ask, setToken } from "./api.js";
import { showBanner } from "./banner.js";
import { byId, html, setText, syncRows } from "./dom.js";
import { showFigures } from "./figures.js";
import { extendHistory } from "./history.js";
import { showScenarios } from "./scenario.js";
import { showStalls } from "./stalls.js";
import { showTrends } from "./trends.js";

const REFRESH_MS = 1000;
const STALLS_LISTED = 100;
const THEME_KEY = "phased-theme";

const state = {
  stats: undefined,
  slots: [],
  stalls: [],
  earlierStalls: undefined, // while the list ends at a time that the user gave
  failure: undefined,
  worker: "all",
  chosenStall: undefined, // the newest, until the user chooses
  periodSeconds: 60,
  paused: false,
};

const actions = {
  onWorker: (id) => chooseWorker(id === state.worker ? "all" : id),
  onStall(id) {
    state.chosenStall = id;
    render();
  },
};

function render() {
  if (state.stats || state.failure) showBanner(state);
  byId("panels").hidden = !state.stats;
  if (!state.stats) return;
  const choices = ["all", ...state.stats.workers.map(({ id }) => id)];
  const makeOption = (id) =>
    html("option", { value: id }, id === "all" ? "All workers" : `Worker ${id}`);
  syncRows(
    byId("worker"),
    choices,
    (id) => id,
    makeOption,
    (option, id) => {
      option.selected = id === state.worker;
    },
  );
  showFigures(state);
  showTrends(state, actions);
  showStalls(state, actions);
  showScenarios(state);
}

// The end of the last minute, up to now, at which the local clock read `time`.
function lastOccurrence(time, now) {
  const date = new Date(now);
  date.setHours(...time.split(":").map(Number), 0, 0);
  if (date > now) date.setDate(date.getDate() - 1);
  return date.getTime() + 60e3;
}

async function fetchStalls(worker, until) {
  const query = new URLSearchParams({ limit: STALLS_LISTED });
  if (worker !== "all") query.set("worker", worker);
  if (until) query.set("until", until / 1000);
  return (await ask(`stalls?${query}`)).stalls;
}

async function fetchState() {
  const stats = await ask("stats?window=10s");
  const now = Date.parse(stats.time);
  const restarted = stats.start_time !== state.stats?.start_time;
  const worker = stats.workers.some(({ id }) => id === state.worker) ? state.worker : "all";
  const upTo = byId("stalls-until").value;
  const [slots, stalls, earlierStalls] = await Promise.all([
    extendHistory(restarted ? [] : state.slots, now),
    fetchStalls(worker),
    upTo ? fetchStalls(worker, lastOccurrence(upTo, now)) : undefined,
  ]);
  const news = { stats, slots, stalls, earlierStalls, worker, failure: undefined };
  return restarted ? { ...news, chosenStall: undefined } : news;
}

let timer;
let latestRefresh = 0;

function stopRefreshing() {
  clearTimeout(timer);
  return ++latestRefresh;
}

async function refresh() {
  const turn = stopRefreshing();
  const news = await fetchState().catch((failure) => ({ failure }));
  if (turn !== latestRefresh) return;
  if (!state.paused && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  Object.assign(state, news);
  render();
}

// While paused, the figures stay those of that moment: only the stalls are fetched again.
async function refetchStalls() {
  if (!state.paused) return refresh();
  const now = Date.parse(state.stats.time);
  const upTo = byId("stalls-until").value;
  const [stalls, earlierStalls] = await Promise.all([
    fetchStalls(state.worker, now),
    upTo ? fetchStalls(state.worker, lastOccurrence(upTo, now)) : undefined,
  ]).catch(() => [state.stalls, state.earlierStalls]);
  Object.assign(state, { stalls, earlierStalls });
  render();
}

function chooseWorker(id) {
  state.worker = id;
  render();
  refetchStalls();
}

function togglePause() {
  if (!state.stats) return;
  state.paused = !state.paused;
  setText(byId("pause"), state.paused ? "Resume" : "Pause");
  if (state.paused) stopRefreshing();
  else refresh();
  render();
}

function chooseTheme(theme) {
  document.documentElement.dataset.theme = byId("theme").value = theme;
  localStorage.setItem(THEME_KEY, theme);
}

function onChange(id, handle) {
  byId(id).addEventListener("change", ({ target }) => handle(target.value));
}

onChange("worker", (value) => chooseWorker(value === "all" ? value : Number(value)));
onChange("theme", chooseTheme);
onChange("stalls-until", refetchStalls);
onChange("period", (value) => {
  state.periodSeconds = Number(value);
  render();
});
byId("pause").addEventListener("click", togglePause);
byId("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  event.target.reset();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || state.paused || refresh());
window.addEventListener("resize", render);

chooseTheme(localStorage.getItem(THEME_KEY) ?? "system");
refresh();
