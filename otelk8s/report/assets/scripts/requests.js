// The list of slow and failed requests.

const REQUESTS_AT_FIRST = 25;

const REQUEST_ORDERS = {
  slowest: { label: "Slowest", sorted: ({ passes }) => report.slowestFirst.filter(passes) },
  oldest: { label: "Oldest", sorted: ({ requests }) => requests },
  newest: { label: "Newest", sorted: ({ requests }) => requests.toReversed() },
};

function requestOrder() {
  if (Object.hasOwn(REQUEST_ORDERS, view.sort)) return view.sort;
  return isLive ? "newest" : "slowest";
}

/** `opened` are shown wherever they lie in the order, and so is the row that has the focus. */
function renderRequests(selection, { limit, opened }) {
  const order = requestOrder();
  const sorted = REQUEST_ORDERS[order].sorted(selection);
  const longest = report.slowestFirst.find(selection.passes)?.length;
  const focused = report.requestsByKey.get(document.activeElement.closest(".request")?.dataset.key);
  const rows = [];
  let leftOut = 0;
  let skipped = 0; // since the last row that is shown
  for (const request of sorted) {
    if (rows.length >= limit && !opened.includes(request) && request !== focused) {
      leftOut++;
      skipped++;
      continue;
    }
    if (skipped) rows.push(element("li.gap", {}, `${counted(skipped, "request")} between these`));
    rows.push(requestRow(request, longest, opened.includes(request)));
    skipped = 0;
  }
  const gone = opened.filter((request) => request.isGone);
  if (gone.length) {
    rows.push(
      element("li.gap", {}, "No longer among the recent requests"),
      gone.map((each) => requestRow(each, each.length, true)),
    );
  }

  const orders = orderLinks("sort", REQUEST_ORDERS, order);
  fill(
    byId("requests"),
    listHeading("Slow and failed requests", sorted.length, report.requests.length, orders),
    rows.length ? element("ul.rows.card", {}, rows) : nothingListed(),
    moreButton("requests", leftOut),
  );
}

function nothingListed() {
  if (!report.requests.length) return element("p.empty.card", {}, "These logs show no slow or failed request.");
  return element(
    "p.empty.card",
    {},
    "No request matches all of these filters. ",
    viewLink("a", NO_FILTERS, {}, "Clear them"),
  );
}

function requestRow(request, longest, isOpen) {
  const notes = [
    ...placeLinks(request.cluster, [request.node], [request.log]),
    request.namespace && ["in ", valueLink("namespace", request.namespace)],
    request.user && ["by ", valueLink("user", request.user, shortValue("user", request.user))],
    request.agent && [request.user ? "with " : "by ", valueLink("client", request.agent)],
    !request.complete && "its block is incomplete",
  ];
  const outcome = valueLink("status", request.status) || (request.failed && "failed");
  const attributes = {
    id: `request-${request.key}`,
    "data-key": request.key,
    "data-cause": request.cause,
    tabindex: "-1",
  };
  return element(
    "li.request",
    attributes,
    element(
      "div.summary",
      {},
      toggleButton(
        { open: toggledIn(view.open, request.key) },
        isOpen,
        element("strong", {}, request.name || "(no name)"),
      ),
      element("div.notes", {}, separated(notes, " · ")),
      element("div.when", {}, timeLink(request)),
      element("div.why", {}, valueLink("cause", request.cause)),
      element(request.failed ? "div.outcome.error" : "div.outcome", {}, outcome),
      element("div.took", { style: `--share: ${(100 * request.length) / longest}%` }, durationText(request.length)),
    ),
    isOpen && requestDetails(request),
  );
}
