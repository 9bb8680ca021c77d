// Lays out the timeline: lanes of incidents, a point for each request, and columns that count them.
// The marks are on canvases, since there can be 50,000. The labels are text, so that they follow the theme and print.

const TIME_STEPS = [
  ...[0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365, 3650].map((count) => count * DAY),
];
const DURATION_TICKS = [
  200,
  500,
  SECOND,
  2 * SECOND,
  5 * SECOND,
  10 * SECOND,
  30 * SECOND,
  2 * MINUTE,
  10 * MINUTE,
  HOUR,
];
const QUICK = 200; // quicker requests, which are there because they failed, are all drawn at this height
const SHORTEST_RANGE = SECOND;
const MOST_PLACE_LANES = 8;
const PIXELS_PER_TICK = 110;
const PIXELS_PER_COLUMN = 7;

function renderTimeline(selection) {
  const range = shownRange(selection);
  const inRange = (each) => each.end >= range.start && each.start <= range.end;
  const around = report.requests.filter(inRange);
  const requests = selection.requests.filter(inRange);
  const incidents = selection.incidents.filter(inRange);
  chart = { range, requests, around, lanes: lanesOf(incidents), ...scalesOf(range, around) };

  const plotWidth = byId("timeline").clientWidth * 0.8;
  const ticks = timeTicks(range, Math.max(plotWidth / PIXELS_PER_TICK, 3.6));
  const columns = columnsOf(requests, range, plotWidth / PIXELS_PER_COLUMN);
  Object.assign(chart, { ticks, columns });
  const causes = [
    ...new Set([incidents, requests].flatMap((all) => commonest(all, "cause")).map(({ value }) => value)),
  ].sort();
  fill(
    byId("timeline"),
    element(
      "div.heading",
      {},
      element("h2", {}, "Timeline"),
      element("span.quiet", {}, `${periodText(range.start, range.end)} UTC`),
      zoomLinks(range),
    ),
    element(
      "div.chart.card",
      {},
      chart.lanes.map(laneRow),
      around.length > 0 && [pointsRow(), columnsRow(columns)],
      element("div.time-axis", {}, ticks.map(timeLabel)),
      element("div", { id: "brush", hidden: "true" }),
      element("div", { id: "tip", hidden: "true", role: "status" }),
    ),
    legend(causes, requests, around),
  );
}

/** The time filter, or else the time of the chosen incident or log, or else all the time that the page holds. */
function shownRange(selection) {
  const chosen = [...selection.incidents, ...selection.requests];
  const fitsSelection = !view.from && !view.to && (view.incident || view.log) && chosen.length;
  const { from, to } = fitsSelection ? periodAround(extentOf(chosen)) : view;
  const start = from || Math.min(report.start, to || Infinity);
  return { start, end: Math.max(to || report.end, start + SHORTEST_RANGE) };
}

/** `x` and `y` give a share of the plot's width and height. Durations are on a logarithmic scale. */
function scalesOf(range, requests) {
  const shortest = requests.reduce((least, each) => Math.min(least, Math.max(each.length, QUICK)), 500);
  const longest = requests.reduce((most, each) => Math.max(most, each.length), 2 * SECOND);
  const [low, high] = [Math.log(shortest * 0.82), Math.log(longest * 1.25)];
  return {
    x: (time) => clamped((time - range.start) / (range.end - range.start), 0, 1),
    y: (length) => 1 - (Math.log(Math.max(length, QUICK)) - low) / (high - low),
    durationTicks: DURATION_TICKS.filter((tick) => tick >= shortest && tick <= longest * 1.22),
  };
}

/** One lane for each cluster, node or log where there are a few, and otherwise one for each cause. */
function lanesOf(incidents) {
  for (const name of [...report.places, "cause"]) {
    const valuesOf = (incident) => INCIDENT_VALUES[name](incident).filter(Boolean);
    const values = [...new Set(incidents.flatMap(valuesOf))].sort();
    const placesThemAll =
      values.length > 1 && values.length <= MOST_PLACE_LANES && incidents.every((each) => valuesOf(each).length);
    if (placesThemAll || name === "cause") {
      return values.map((value) => ({
        name,
        value,
        incidents: incidents.filter((each) => valuesOf(each).includes(value)),
      }));
    }
  }
}

function timeTicks(range, most) {
  const step = TIME_STEPS.find((each) => (range.end - range.start) / each <= most) ?? range.end - range.start;
  const spansDays = dateOf(range.start) !== dateOf(range.end);
  const textOf = (time) => {
    if (step >= DAY) return dateOf(time);
    if (step < SECOND) return isoOf(time).slice(11, 21);
    if (step < MINUTE) return clockOf(time);
    return momentOf(time).slice(spansDays ? 5 : 11, 16);
  };
  const ticks = [];
  for (let time = Math.ceil(range.start / step) * step; time <= range.end; time += step)
    ticks.push({ time, text: textOf(time) });
  return ticks;
}

/** The requests in equal stretches of time, by their start. */
function columnsOf(requests, range, most) {
  const step = TIME_STEPS.find((each) => (range.end - range.start) / each <= most) ?? range.end - range.start;
  const byStart = Map.groupBy(requests, (request) => Math.floor(Math.max(request.start, range.start) / step) * step);
  const tallest = Math.max(0, ...[...byStart.values()].map((column) => column.length));
  return { step, byStart, tallest };
}

function laneRow({ name, value }, position) {
  const canvas = element("canvas.lane", { "data-lane": String(position), "aria-hidden": "true" });
  return element(
    "div.chart-row",
    { "data-key": `${name} ${value}` },
    element("div.label", {}, valueLink(name, value)),
    canvas,
  );
}

function pointsRow() {
  const tickText = (tick) =>
    (tick === QUICK ? "≤ " : "") + (tick < 2 * MINUTE ? `${tick / SECOND} s` : `${tick / MINUTE} min`);
  const ticks = chart.durationTicks.map((tick) =>
    element("span", { style: `top: ${100 * chart.y(tick)}%` }, tickText(tick)),
  );
  const canvas = element("canvas", {
    id: "points",
    tabindex: "0",
    role: "application",
    "aria-label": "Requests by time and duration. The arrow keys go from one to the next, and Enter opens it.",
  });
  return element("div.chart-row.points", { "data-key": "points" }, element("div.duration-axis", {}, ticks), canvas);
}

function columnsRow({ step, tallest }) {
  const per = step >= DAY ? counted(step / DAY, "day") : durationText(step).replace(/\.0+ /, " ");
  const label = element("div.label.quiet", {}, `up to ${grouped(tallest)} in ${per}`);
  return element(
    "div.chart-row.columns",
    { "data-key": "columns" },
    label,
    element("canvas", { id: "columns", "aria-hidden": "true" }),
  );
}

function legend(causes, requests, around) {
  return element(
    "div.legend",
    {},
    causes.map((cause) => valueLink("cause", cause)),
    radiusFor(requests) >= SMALLEST_SHAPE &&
      requests.some((request) => request.failed) &&
      element("span", {}, "× failed"),
    requests.length < around.length && element("span.cause.left-out", {}, "filtered out"),
    element(
      "span.hint",
      {},
      "Bars are incidents, and points are requests.",
      element("span.control", {}, " Click one, or drag to zoom."),
    ),
  );
}

function zoomLinks({ start, end }) {
  const length = end - start;
  const link = (text, label, from, to) =>
    viewLink("a", rangeWithinLogs(from, to), { "aria-label": label, title: label }, text);
  return element(
    "nav.choices",
    { "aria-label": "Zoom" },
    link("←", "Earlier", start - length / 2, end - length / 2),
    link("−", "Zoom out", start - length / 2, end + length / 2),
    link("+", "Zoom in", start + length / 4, end - length / 4),
    link("→", "Later", start + length / 2, end + length / 2),
  );
}

/** The time filter for a range, moved to lie within the logs. A range that holds them all needs no filter. */
function rangeWithinLogs(start, end) {
  const length = Math.max(end - start, SHORTEST_RANGE);
  if (length >= report.end - report.start) return { from: "", to: "" };
  const from = Math.floor(clamped(start, report.start, report.end - length));
  return { from, to: Math.ceil(from + length) };
}

/** A label near the right edge ends at its tick, so that it does not stick out. */
function timeLabel({ time, text }) {
  return element(chart.x(time) > 0.93 ? "span.last" : "span", { style: `left: ${100 * chart.x(time)}%` }, text);
}
