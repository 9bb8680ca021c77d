// The list of incidents. It shows a few at a time, so that hundreds do not push the requests out of reach.

const INCIDENTS_AT_FIRST = 8;
const MOST_INCIDENTS_PRINTED = 200;
const MOST_NAMED = 5;

const INCIDENT_ORDERS = {
  largest: {
    label: "Largest",
    compare: (one, other) => (other.requests || other.records) - (one.requests || one.records),
  },
  oldest: { label: "Oldest", compare: (one, other) => one.start - other.start },
  newest: { label: "Newest", compare: (one, other) => other.start - one.start },
};

function incidentOrder() {
  if (Object.hasOwn(INCIDENT_ORDERS, view.incidents)) return view.incidents;
  if (isLive) return "newest";
  return report.incidents.length > INCIDENTS_AT_FIRST ? "largest" : "oldest";
}

function renderIncidents(selection, { limit, printing }) {
  const order = incidentOrder();
  const sorted = selection.incidents.toSorted(INCIDENT_ORDERS[order].compare);
  // On the status page each cluster has its own list, so that a troubled cluster does not hide another's incident.
  const groups = Map.groupBy(sorted, (incident) => (isLive ? incident.cluster : ""));
  const most = printing ? MOST_INCIDENTS_PRINTED : Math.ceil(limit / Math.max(groups.size, 1));
  const focusedId = document.activeElement.closest(".incident")?.dataset.key;
  const isShown = (incident, position) =>
    position < most || view.toggled.includes(incident.id) || incident.id === focusedId;
  const lists = [...groups].map(([cluster, incidents]) => ({ cluster, shown: incidents.filter(isShown) }));
  const leftOut = sorted.length - lists.reduce((sum, { shown }) => sum + shown.length, 0);

  const orders = orderLinks("incidents", INCIDENT_ORDERS, order);
  fill(
    byId("incidents"),
    listHeading("Incidents", sorted.length, report.incidents.length, orders),
    lists.map(({ cluster, shown }) =>
      element(
        "div",
        { "data-key": `cluster ${cluster}` },
        (cluster || groups.size > 1) &&
          element("h3.group", {}, "Cluster ", valueLink("cluster", cluster) || "not named"),
        element(
          "ul.rows.card",
          {},
          shown.map((incident) => incidentRow(incident, selection.requestsOf(incident), printing)),
        ),
      ),
    ),
    moreButton("incidents", leftOut),
  );
}

function incidentRow(incident, requests, printing) {
  const opensByItself = view.incident === incident.id || report.incidents.length === 1;
  const toggle = opensByItself ? `closed-${incident.id}` : incident.id;
  const isOpen = printing || opensByItself !== view.toggled.includes(toggle);
  const title = element("strong.cause", {}, capitalized(incident.title));
  const notes = [
    incident.component !== "kube-apiserver" && incident.component,
    ...placeLinks(incident.cluster, incident.nodes.slice(0, MOST_NAMED), incident.sources.slice(0, MOST_NAMED)),
    incident.spread,
    incident.slow_requests && `slowest request ${durationText(incident.slowest_ms)}`,
    incident.culprit ? ["to blame: ", culpritLink(incident, requests)] : gistOf(incident),
  ];
  return element(
    "li.incident",
    { id: `incident-${incident.id}`, "data-key": incident.id, "data-cause": incident.cause, tabindex: "-1" },
    element(
      "div.summary",
      {},
      toggleButton({ toggled: toggledIn(view.toggled, toggle) }, isOpen, title),
      element("div.notes", {}, separated(notes, " · ")),
      element("div.when", {}, timeLink(incident)),
      element("div.size", {}, incidentSize(incident, requests)),
      element(
        "div.length.quiet",
        {},
        incident.duration_ms ? `lasted ${durationText(incident.duration_ms)}` : "one moment",
      ),
    ),
    isOpen && element("div.opened", {}, incidentFacts(incident, requests)),
  );
}

/** The log's own words, or else what the time went on. A webhook's name says more than either. */
function gistOf({ cause, detail, quote, evidence }) {
  if (cause === "webhook") return detail;
  return quote || evidence.find((each) => each.text)?.text || detail;
}

function incidentSize(incident, requests) {
  if (!incident.requests) return element("span.quiet", {}, counted(incident.records, "record"));
  const attributes = {
    "data-then": "requests",
    "data-filter": "incident",
    title: "List the requests of this incident",
  };
  return viewLink("a", { incident: incident.id }, attributes, shareOf(requests.length, incident.requests, "request"));
}

/** A culprit is a user, a webhook or an API service, and only a user is a filter. */
function culpritLink({ culprit }, requests) {
  return requests.some((request) => request.user === culprit) ? valueLink("user", culprit) : culprit;
}

function incidentFacts(incident, requests) {
  const commonestOf = (name) => {
    const values = commonest(requests, fieldOf(name));
    const named = values
      .slice(0, MOST_NAMED)
      .map(({ value, count }) => [valueLink(name, value, shortValue(name, value)), ` (${grouped(count)})`]);
    return separated([...named, values.length > MOST_NAMED && `and ${grouped(values.length - MOST_NAMED)} more`], ", ");
  };
  const origin = report.incidentsById.get(incident.effect_of);
  return factList({
    "Check next": element("strong.advice", {}, incident.next_check),
    Cause: [valueLink("cause", incident.cause), incident.reason && ` (${incident.reason})`],
    "To blame": incident.culprit && culpritLink(incident, requests),
    "An effect of": origin && valueLink("incident", origin.id),
    When: `${periodText(incident.start, incident.end)} UTC`,
    Requests: incidentRequestsText(incident),
    Evidence: incident.evidence.map(evidenceItem),
    Users: commonestOf("user"),
    Clients: commonestOf("client"),
    Resources: commonestOf("resource"),
    Namespaces: commonestOf("namespace"),
    Statuses: commonestOf("status"),
    Logs: separated(
      incident.sources.map((log) => valueLink("log", log)),
      ", ",
    ),
  });
}

function incidentRequestsText(incident) {
  const rejected = incident.rejected_requests ? `, ${grouped(incident.rejected_requests)} of them with 429` : "";
  const sentences = [
    incident.slow_requests &&
      `${grouped(incident.slow_requests)} slow, and the slowest took ${durationText(incident.slowest_ms)}.`,
    incident.failed_requests && `${grouped(incident.failed_requests)} failed${rejected}.`,
    incident.unexplained_requests &&
      `Not counted: ${grouped(incident.unexplained_requests)} of that time with no known cause.`,
    incident.all_requests && `The audit log has ${counted(incident.all_requests, "request")} in that time.`,
  ];
  return separated(sentences, " ");
}

function evidenceItem({ kind, what, count, text, source }) {
  if (kind === "step") {
    return element("p", {}, `${counted(count, "request")}: ${what}`, text && element("span.quiet", {}, ` (${text})`));
  }
  const [opening] = what.split(" ... "); // `what` is a subject, or else the text itself, cut in the middle
  const parts = [counted(count, "record"), source && ` of ${source}`, !text.includes(opening) && `: ${what}`];
  return element("p", {}, parts, text && element("code", {}, text));
}
