// The incidents of the period, worst first, beside the explanation of whatever was clicked.
import { periodQuery, reasonFor } from "./api.js";
import { byId, chooseWithArrows, html, markChosen, redraw, setText, syncRows } from "./dom.js";
import { describeWhy } from "./explanation.js";
import { causeTag, notice } from "./facts.js";
import { duration, moment } from "./format.js";
import { periodOf } from "./history.js";
import { PERIODS } from "./view.js";

// A stretch this short is asked about as an instant, for which the daemon finds the incident's ends.
const INSTANT_MS = 2000;
const INCIDENTS_LISTED = 100;

const rows = byId("incident-rows");

export const incidentsOf = ({ incidents }) =>
  (incidents.answer?.incidents ?? []).map((incident) => ({ ...incident, ...periodOf(incident) }));

// The worst that the clicked stretch or the chosen stall touches; else the worst of all.
function chosenIncident(state, asked) {
  const touches = ({ since, until }) => !asked || (since < asked.until && until > asked.since);
  return incidentsOf(state).find(touches);
}

// What /why is asked, as a subject and a query for a Feed.
export function question(state) {
  const incident = chosenIncident(state, state.asked);
  if (incident) return [incident.since, periodQuery(incident)];
  if (!state.asked) return [];
  const { since, until } = state.asked;
  const at = periodQuery({ since: (since + until) / 2 }).since;
  return [state.asked, until - since <= INSTANT_MS ? { at } : periodQuery(state.asked)];
}

function makeRow() {
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, html("button")),
    html("td", { class: "number" }),
    html("td", { class: "number strong" }),
    html("td"),
    html("td", { class: "number optional" }),
  );
}

function updateRow(row, incident, onStretch) {
  const { since, until, cause } = incident;
  const [began, length, p99, causeCell, slow] = row.cells;
  row.onclick = () => onStretch({ since, until }, "incidents");
  row.title = incident.summary;
  setText(began.firstChild, moment(since));
  setText(length, incident.ongoing ? "ongoing" : duration(until - since));
  setText(p99, duration(incident.p99_ms));
  redraw(causeCell, cause, () => [causeTag(cause)]);
  setText(slow, incident.slow_requests.toLocaleString("en"));
}

function describeList({ answer, failure }) {
  if (failure) return `The list cannot be read: ${reasonFor(failure)}.`;
  if (!answer) return "";
  const count = answer.incidents.length;
  const all = `${answer.more ? "over " : ""}${count.toLocaleString("en")}`;
  const extent =
    count > INCIDENTS_LISTED
      ? `These are the worst ${INCIDENTS_LISTED} of ${all}. `
      : count
        ? ""
        : "None. ";
  return `${extent}The period is ${answer.coverage_text}.`;
}

function describeAnswer({ answer, failure }) {
  if (answer) return describeWhy(answer);
  return failure ? notice("No explanation", `${reasonFor(failure)}.`) : notice("Asking why…");
}

export function showIncidents(state, { onStretch }) {
  const { why } = state;
  const listed = incidentsOf(state).slice(0, INCIDENTS_LISTED);
  syncRows(
    rows,
    listed,
    ({ since }) => since,
    makeRow,
    (row, incident) => updateRow(row, incident, onStretch),
  );
  markChosen(rows, chosenIncident(state, state.asked)?.since);
  setText(byId("incidents-note"), describeList(state.incidents));
  byId("incident-list").hidden = listed.length === 0;
  byId("why").hidden = question(state).length === 0;
  byId("zoom").hidden = !why.answer;
  redraw(byId("why"), [why.answer, why.failure?.message], () => describeAnswer(why));
}

// The shortest period that shows the explained stretch, with as much again on each side.
function viewAround({ since, until }, now) {
  const keys = Object.keys(PERIODS);
  const period =
    keys.find((key) => 1000 * PERIODS[key].seconds >= 3 * (until - since)) ?? keys.at(-1);
  const end = Math.round((since + until) / 2 + 500 * PERIODS[period].seconds);
  return { period, end: end < now ? end : undefined, at: { since, until } };
}

export function listenToIncidents(state, changeView) {
  chooseWithArrows(rows);
  byId("zoom").addEventListener("click", () => {
    changeView(viewAround(periodOf(state.why.answer), Date.parse(state.stats.time)));
    byId("trends").scrollIntoView({ block: "nearest" });
  });
}
