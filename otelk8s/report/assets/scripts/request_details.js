// What an opened request shows: its facts, its waterfall, and the records behind it.

const CAUSE_SOURCES = {
  audit: "shown by the audit log",
  http: 'shown by its "HTTP" record',
  block: "shown by its Trace block",
  etcd: "shown by etcd's log",
  inferred: "inferred from other requests of that moment",
};

function requestDetails(request) {
  const { causeSource, causeMeaning, priorityLevel } = request.details;
  const because = [causeMeaning || request.detail, CAUSE_SOURCES[causeSource]].filter(Boolean).join(", ");
  const facts = factList({
    Cause: [valueLink("cause", request.cause), because && `: ${because}`],
    Error: request.error && element("span.error", {}, request.error),
    Incident: valueLink("incident", request.incident),
    Started: `${isoOf(request.start).slice(0, -1).replace("T", " ")} UTC`,
    URL: request.url && element("code", {}, request.url),
    Resource: separated([valueLink("resource", request.resource), valueLink("namespace", request.namespace)], " in "),
    User: valueLink("user", request.user),
    Client: separated([valueLink("client", request.agent), valueLink("client", request.address)], " from "),
    "Priority level": priorityLevel,
    Where: separated(
      [valueLink("cluster", request.cluster), valueLink("node", request.node), valueLink("log", request.log)],
      " · ",
    ),
    "Time spent": latencyList(request),
    "Audit id": request.auditId && element("code", {}, request.auditId),
    "Trace id": element("code", {}, request.traceId),
  });
  return element("div.opened", {}, waterfall(request), facts, recordsOf(request));
}

function recordsOf({ details: { records } }) {
  if (!records.length)
    return element("p.quiet", {}, "In logs this large, only the slower requests keep their trace and records.");
  const summary = element(
    "summary",
    {},
    `The ${records.length === 1 ? "record" : counted(records.length, "record")} behind it`,
  );
  return element(
    "details.records",
    {},
    summary,
    records.map((text) => element("pre", {}, text)),
  );
}
