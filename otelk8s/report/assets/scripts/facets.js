// Beside the list: the commonest users, clients and so on among the requests that the filters leave.

const FACETS = ["cause", "status", "user", "client", "resource", "namespace"];
const FACET_VALUES = 5;
const FACET_VALUES_UNFOLDED = 50;

function renderFacets(selection) {
  const names = [...report.places, ...FACETS];
  fill(
    byId("facets"),
    names.map((name) => facet(name, selection.requests)),
  );
}

function facet(name, requests) {
  const values = commonest(requests, fieldOf(name));
  if (!values.length) return "";
  const listOf = (some) =>
    element(
      "ul",
      {},
      some.map((each) => facetValue(name, each, requests.length)),
    );
  const others = values.slice(FACET_VALUES, FACET_VALUES_UNFOLDED);
  const leftOut = values.length - FACET_VALUES_UNFOLDED;
  const folded = element(
    "details",
    {},
    element("summary", {}, `${grouped(values.length - FACET_VALUES)} more`),
    listOf(others),
    leftOut > 0 && element("p.quiet", {}, `Search for any of the other ${grouped(leftOut)}.`),
  );
  return element(
    "div.facet",
    { "data-key": name },
    element("h3", {}, VALUE_FILTERS[name]),
    listOf(values.slice(0, FACET_VALUES)),
    others.length > 0 && folded,
  );
}

function facetValue(name, { value, count }, total) {
  const attributes = { "data-key": value, style: `--share: ${(100 * count) / total}%` };
  return element(
    "li",
    attributes,
    valueLink(name, value, shortValue(name, value)),
    element("span.number", {}, grouped(count)),
  );
}
