// Applies the view's filters. The timeline, the incidents and the list all show this one selection.

/** The filters that an incident can pass with no request, since its records have these too. */
const INCIDENT_VALUES = {
  incident: (incident) => [incident.id],
  cause: (incident) => [incident.cause],
  cluster: (incident) => [incident.cluster],
  node: (incident) => incident.nodes,
  log: (incident) => incident.sources,
};

function select() {
  const terms = searchTerms(view.search);
  const chosen = Object.keys(VALUE_FILTERS).filter((name) => view[name]);
  const requests = report.requests.filter(
    (request) =>
      isInTimeRange(request) &&
      request.length >= view.least &&
      chosen.every((name) => hasValue(request, name, view[name])) &&
      terms.every((term) => term.matches(request)),
  );
  const byIncident = Map.groupBy(requests, (request) => request.incident);
  const incidents = report.incidents.filter((each) => byIncident.has(each.id) || passesByItself(each, chosen));
  return { terms, requests, incidents, requestsOf: (incident) => byIncident.get(incident.id) ?? [] };
}

function isInTimeRange({ start, end }) {
  return (!view.from || end >= view.from) && (!view.to || start <= view.to);
}

/** A client is chosen by its user agent, with or without the version, or by its address, as with --client. */
function hasValue(request, name, value) {
  if (name !== "client") return request[name] === value;
  return [request.agent, request.program, request.address, request.client].includes(value);
}

function passesByItself(incident, chosen) {
  const text = [incident.title, incident.detail, incident.quote, incident.culprit].join("\n").toLowerCase();
  return (
    isInTimeRange(incident) &&
    !view.least &&
    chosen.every((name) => INCIDENT_VALUES[name]?.(incident).includes(view[name])) &&
    text.includes(view.search.trim().toLowerCase())
  );
}

/** Each value of one field with how many of the requests have it, the commonest first. */
function commonest(requests, field) {
  const counts = new Map();
  for (const request of requests) counts.set(request[field], (counts.get(request[field]) ?? 0) + 1);
  counts.delete("");
  return [...counts].map(([value, count]) => ({ value, count })).sort((one, other) => other.count - one.count);
}

const slowestOf = (requests) => requests.reduce((slowest, each) => (each.length > slowest.length ? each : slowest));
