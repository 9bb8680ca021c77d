"use strict";
// Log text is only ever set through textContent or as a text node.
const PAGE_SIZE = 50;
const COLUMNS = ["start", "length", "cause", "name", "client", "url", "traceId", "auditId", "node", "detail", "failed", "complete"];
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

async function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const lengthOf = (ms) => (ms < 1000 ? `${Math.floor(ms)} ms` : `${(ms / 1000).toFixed(ms < 10000 ? 2 : 1)} s`);
const momentOf = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");

function drawTimeline(overview, requests) {
  const canvas = byId("timeline");
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colours = {};
  const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`) || style.getPropertyValue("--unknown"));

  const [left, right, top, bottom] = [56, width - 16, 14, height - 28];
  const span = Math.max(overview.end - overview.start, 1000);
  const x = (time) => left + ((right - left) * Math.min(Math.max(time - overview.start, 0), span)) / span;
  const low = Math.log(requests.reduce((least, each) => Math.min(least, Math.max(each.length, 50)), 500) * 0.8);
  const high = Math.log(requests.reduce((most, each) => Math.max(most, each.length), 2000) * 1.25);
  const y = (length) => bottom - ((bottom - top) * (Math.log(Math.max(length, 50)) - low)) / (high - low);

  pen.font = "12px system-ui, sans-serif";
  pen.textAlign = "right";
  for (const tick of [100, 500, 1000, 2000, 5000, 10000, 30000, 60000, 300000]) {
    if (y(tick) < top || y(tick) > bottom) continue;
    pen.fillStyle = colour("line");
    pen.fillRect(left, y(tick), right - left, 1);
    pen.fillStyle = colour("quiet");
    pen.fillText(`${tick / 1000} s`, left - 8, y(tick) + 4);
  }
  const ticks = Math.max(2, Math.floor(width / 190));
  pen.fillStyle = colour("quiet");
  for (let tick = 0; tick <= ticks; tick++) {
    const time = overview.start + (span * tick) / ticks;
    pen.textAlign = tick === 0 ? "left" : tick === ticks ? "right" : "center";
    pen.fillText(span > 864e5 ? momentOf(time).slice(5, 16) : momentOf(time).slice(11), x(time), height - 9);
  }
  pen.globalAlpha = 0.16;
  for (const [start, end, cause] of overview.spans) {
    const from = x(Date.parse(start));
    pen.fillStyle = colour(cause);
    pen.fillRect(from - 1, top, Math.max(x(Date.parse(end)) - from + 2, 3), bottom - top);
  }
  pen.globalAlpha = 0.85;
  const thickness = requests.length > 2000 ? 2 : 4;
  for (const each of requests) {
    const from = x(each.start);
    pen.fillStyle = colour(each.cause);
    pen.fillRect(from, y(each.length) - thickness / 2, Math.max(x(each.start + each.length) - from, thickness), thickness);
  }
}

function waterfallRow([depth, isStep, name, offset, length, meaning, error], total) {
  const label = element("div", "", name);
  label.style.paddingLeft = `${Math.min(depth, 8) * 12}px`;
  if (meaning) label.append(element("small", "", meaning));
  if (error) label.append(element("small", "error", error));
  const bar = element("div", "bar");
  const share = (ms) => Math.min(Math.max((100 * ms) / Math.max(total, 1), 0), 100);
  bar.style.left = `${share(offset)}%`;
  bar.style.width = `${share(offset + length) - share(offset)}%`;
  return element("div", isStep ? "row step" : "row", label, element("div", "track", bar), element("div", "number", lengthOf(length)));
}

async function openRequest(request, overview, bundles) {
  const number = Math.floor(request.index / overview.bundle);
  const [rows, text] = (await (bundles[number] ??= unpack(`bundle-${number}`)))[request.index % overview.bundle];
  let trace = request.traceId;
  if (overview.link) {
    trace = element("a", "", request.traceId);
    trace.href = overview.link.replace("TRACE_ID", request.traceId);
    trace.rel = "noreferrer";
  }
  const facts = element("dl", "facts");
  const cause = request.detail ? `${request.cause}: ${request.detail}` : request.cause;
  for (const [name, value] of [["Cause", cause], ["URL", request.url], ["Node", request.node], ["Audit id", request.auditId], ["Trace", trace]]) {
    if (value) facts.append(element("dt", "", name), element("dd", "", value));
  }
  const raw = text ? element("pre", "", text) : element("p", "quiet", "In a log this large, only the slower requests keep their text.");
  return [facts, ...rows.map((row) => waterfallRow(row, request.length)), raw];
}

function requestItem(request, overview, bundles) {
  const name = element("strong", "cause", request.name);
  const notes = [request.cause, request.client, request.complete ? "" : "incomplete"].filter(Boolean).join(", ");
  const what = element("span", "what", name, " ", element("span", "quiet", notes));
  if (request.failed) what.append(" ", element("span", "error", "failed"));
  const summary = element("summary", "", element("time", "", momentOf(request.start)), what, element("span", "size", lengthOf(request.length)));
  const item = element("details", "request", summary);
  item.dataset.cause = request.cause;
  item.addEventListener("toggle", async () => item.append(...(await openRequest(request, overview, bundles))), { once: true });
  return item;
}

function listRequests(overview, requests) {
  const bundles = [];
  const slowest = [...requests].sort((one, other) => other.length - one.length);
  let [matching, period] = [[], null];
  const list = byId("list");

  function showMore() {
    const shown = list.childElementCount;
    list.append(...matching.slice(shown, shown + PAGE_SIZE).map((each) => requestItem(each, overview, bundles)));
    byId("more").hidden = list.childElementCount >= matching.length;
  }

  function refresh() {
    const words = byId("search").value.toLowerCase().split(" ").filter(Boolean);
    const [cause, least] = [byId("cause").value, Number(byId("least").value)];
    const textOf = (each) => (each.text ??= [each.name, each.client, each.url, each.auditId, each.traceId, each.node, each.detail].join(" ").toLowerCase());
    matching = (byId("order").value === "time" ? requests : slowest).filter(
      (each) =>
        each.length >= least &&
        (!cause || each.cause === cause) &&
        (!period || (each.start <= period[1] && each.start + each.length >= period[0])) &&
        words.every((word) => textOf(each).includes(word)),
    );
    const when = period ? ` from ${momentOf(period[0])} to ${momentOf(period[1]).slice(11)}` : "";
    byId("count").textContent = `${matching.length.toLocaleString("en")} of ${requests.length.toLocaleString("en")} requests${when}`;
    byId("all-times").hidden = !period;
    list.replaceChildren();
    showMore();
  }

  function limitTo(chosen) {
    period = chosen;
    refresh();
    byId("requests").scrollIntoView();
    list.querySelector("summary")?.focus({ preventScroll: true });
  }

  for (const id of ["search", "cause", "least", "order"]) byId(id).addEventListener("input", refresh);
  byId("more").addEventListener("click", showMore);
  byId("all-times").addEventListener("click", () => limitTo(null));
  for (const button of document.querySelectorAll("button[data-from]")) {
    button.addEventListener("click", () => limitTo([Date.parse(button.dataset.from), Date.parse(button.dataset.to)]));
  }
  refresh();
}

unpack("overview").then((overview) => {
  const requests = overview.requests.map((row, index) => {
    const request = { index };
    COLUMNS.forEach((name, column) => (request[name] = row[column]));
    return request;
  });
  if (byId("list")) listRequests(overview, requests);
  if (byId("timeline")) {
    const draw = () => drawTimeline(overview, requests);
    draw();
    addEventListener("resize", draw);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  }
  document.body.dataset.ready = "true";
});
