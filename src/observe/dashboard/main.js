// Holds the page's state, refreshes it every second, and wires the controls to it.
import { ask, setToken } from "./api.js";
import { showBanner } from "./banner.js";
import { byId, html, setText, syncRows } from "./dom.js";
import { showFigures } from "./figures.js";
import { clock } from "./format.js";
import { extendHistory } from "./history.js";
import { showScenarios } from "./scenario.js";
import { showStalls } from "./stalls.js";
import { showTrends } from "./trends.js";

const REFRESH_MS = 1000;
const STALLS_LISTED = 100;
const THEME_KEY = "phased-theme";
// The list and its detail follow the newest stall, until the user gives a time or chooses one.
const NEWEST_STALLS = { earlierStalls: undefined, chosenStall: undefined };

const state = {
  stats: undefined,
  slots: [],
  stalls: [],
  ...NEWEST_STALLS,
  failure: undefined,
  worker: "all",
  periodSeconds: 60,
  paused: false,
};

const actions = {
  onWorker: (id) => chooseWorker(id === state.worker ? "all" : id),
  onStall: chooseStall,
  onSecond: explainSecond,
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
  const query = new URLSearchParams({ limit: STALLS_LISTED, until: until / 1000 });
  if (worker !== "all") query.set("worker", worker);
  return (await ask(`stalls?${query}`)).stalls;
}

async function fetchState() {
  const stats = await ask("stats?window=10s");
  const now = Date.parse(stats.time);
  const restarted = stats.start_time !== state.stats?.start_time;
  const worker = stats.workers.some(({ id }) => id === state.worker) ? state.worker : "all";
  const slots = await extendHistory(restarted ? [] : state.slots, now);
  const news = { stats, slots, worker, stalls: await fetchStalls(worker, now), failure: undefined };
  return restarted ? { ...news, ...NEWEST_STALLS } : news;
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
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  Object.assign(state, news);
  render();
}

function chooseStall(stall) {
  state.chosenStall = stall;
  render();
  byId("stall-rows").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

function listNewestStalls() {
  Object.assign(state, NEWEST_STALLS);
  byId("stalls-until").value = "";
  render();
}

async function listStallsUntil(until) {
  state.earlierStalls = await fetchStalls(state.worker, until).catch(() => undefined);
  chooseStall(undefined);
}

// Shows the longest stall that touched this second of a chart.
async function explainSecond({ start, end }) {
  byId("stalls-until").value = clock(end).slice(0, 5);
  await listStallsUntil(end);
  const within = state.earlierStalls?.filter(({ time, ms }) => Date.parse(time) + ms >= start);
  chooseStall(within?.sort((a, b) => b.ms - a.ms)[0]);
  byId("stalls").scrollIntoView({ block: "nearest" });
}

async function chooseWorker(id) {
  state.worker = id;
  listNewestStalls();
  if (!state.paused) return refresh();
  state.stalls = await fetchStalls(id, Date.parse(state.stats.time)).catch(() => state.stalls);
  render();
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
onChange("stalls-until", (time) =>
  time ? listStallsUntil(lastOccurrence(time, Date.parse(state.stats.time))) : listNewestStalls(),
);
onChange("period", (value) => {
  state.periodSeconds = Number(value);
  render();
});
byId("stalls-newest").addEventListener("click", listNewestStalls);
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
