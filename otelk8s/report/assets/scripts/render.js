// Brings the page into line with the URL and the report.

const MOST_WATERFALLS_PRINTED = 10;
const REQUESTS_PRINTED = 10; // unless the reader has asked for more

/** How many rows each list shows. "Show more" raises these, and another filter or order sets them back. */
const limits = { incidents: INCIDENTS_AT_FIRST, requests: REQUESTS_AT_FIRST };

async function render() {
  const before = view && urlWith({ open: [], toggled: [] });
  view = readView();
  if (urlWith({ open: [], toggled: [] }) !== before) {
    Object.assign(limits, { incidents: INCIDENTS_AT_FIRST, requests: REQUESTS_AT_FIRST });
  }
  await loadDetails(openedRequests());
  const selection = select();
  keepingPlace(() => draw(selection));
  // A browser does not wait for anything once it has begun to print.
  await loadDetails(examplesToPrint(selection));
}

function draw(selection) {
  const printing = document.body.classList.contains("printing");
  byId("explorer").hidden = !report.requests.length && !report.incidents.length;
  if (byId("explorer").hidden) return;
  const examples = printing && !view.open.length ? examplesToPrint(selection) : [];
  const opened = [...openedRequests(), ...examples].filter((request) => request.details);
  renderTimeline(selection);
  renderFilterBar(selection);
  renderIncidents(selection, { limit: limits.incidents, printing });
  const limit = printing && limits.requests === REQUESTS_AT_FIRST ? REQUESTS_PRINTED : limits.requests;
  renderRequests(selection, { limit, opened });
  renderFacets(selection);
  drawChart(); // last, since it measures its canvases, and so has the page laid out
  document.documentElement.style.setProperty("--filter-bar", `${byId("filter-bar").offsetHeight}px`);
}

function setPrinting(printing) {
  document.body.classList.toggle("printing", printing);
  byId("logs-read")?.toggleAttribute("open", printing);
  draw(select());
}

const openedRequests = () => view.open.map((key) => report.requestsByKey.get(key)).filter(Boolean);

/** Where the reader has opened no request, paper shows the slowest of each of the largest incidents. */
function examplesToPrint(selection) {
  const largest = selection.incidents.toSorted(INCIDENT_ORDERS.largest.compare).slice(0, MOST_WATERFALLS_PRINTED);
  const groups = [selection.requests, ...largest.map(selection.requestsOf)];
  return groups.filter((requests) => requests.length).map(slowestOf);
}

/** Each change of filter is a step for Back. Typing, and opening a row, change the present step. */
async function navigate(url, { replace = false, then = "" } = {}) {
  if (replace || url === location.hash) history.replaceState(null, "", url);
  else history.pushState(null, "", url);
  await render();
  if (byId(then)) goTo(byId(then));
}

async function showMore(list) {
  const rowsOf = () => [...byId(list).querySelectorAll(".summary > .toggle")];
  const before = new Set(rowsOf());
  limits[list] += list === "requests" ? 4 * REQUESTS_AT_FIRST : 4 * INCIDENTS_AT_FIRST;
  const top = scrollY;
  await render();
  scrollTo(0, top);
  rowsOf()
    .find((row) => !before.has(row))
    ?.focus();
}
