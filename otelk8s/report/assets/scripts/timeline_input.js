// Input on the timeline: a drag zooms, a point opens its request, and a bar chooses its incident.

const REACH = 12; // how near to a mark, in pixels, the pointer must be
const SHORTEST_DRAG = 6;

/** `show(changes, then)` changes the view, and then goes to the element with that id. */
function listenToTimeline(show) {
  const timeline = byId("timeline");
  const open = (request) => show({ open: [request.key] }, `request-${request.key}`);
  let drag = null;
  let cursor = null; // the request that the arrow keys have reached

  timeline.addEventListener("pointerdown", (event) => {
    if (!event.target.matches("canvas") || event.button !== 0) return;
    drag = { canvas: event.target, from: event.clientX };
    event.target.setPointerCapture(event.pointerId);
  });
  timeline.addEventListener("pointermove", (event) => {
    if (drag) showBrush(drag, event.clientX);
    else showTip(event.target, markAt(event));
  });
  timeline.addEventListener("pointerup", (event) => {
    if (!drag) return;
    const { canvas, from } = drag;
    const mark = markAt(event);
    drag = null;
    byId("brush").hidden = true;
    if (Math.abs(event.clientX - from) >= SHORTEST_DRAG) {
      const [start, end] = [from, event.clientX].map((x) => timeAt(canvas, x)).sort((one, other) => one - other);
      show(rangeWithinLogs(start, end));
    } else if (mark?.request) {
      open(mark.request);
    } else if (mark?.incident) {
      show({ incident: mark.incident.id });
    }
  });
  timeline.addEventListener("pointercancel", () => {
    drag = null;
    byId("brush").hidden = true;
  });
  for (const type of ["pointerleave", "focusout"]) timeline.addEventListener(type, () => showTip(null, null));

  timeline.addEventListener("keydown", (event) => {
    if (event.target.id !== "points" || !chart.requests.length || event.altKey) return;
    const last = chart.requests.length - 1;
    const position = chart.requests.findIndex((request) => request.key === cursor?.key);
    const wanted = { ArrowLeft: position - 1, ArrowRight: position + 1, Home: 0, End: last }[event.key];
    if (wanted !== undefined) {
      event.preventDefault();
      cursor = chart.requests[clamped(wanted, 0, last)];
      showTip(event.target, { request: cursor });
    } else if (event.key === "Enter" && position >= 0) {
      event.preventDefault();
      open(cursor);
    }
  });
}

function timeAt(canvas, clientX) {
  const { left, width } = canvas.getBoundingClientRect();
  return chart.range.start + clamped((clientX - left) / width, 0, 1) * (chart.range.end - chart.range.start);
}

/** The request or the incident under the pointer. */
function markAt({ target, clientX, clientY }) {
  if (!target.matches("canvas.lane, #points")) return null;
  const { left, top, width, height } = target.getBoundingClientRect();
  const [x, y] = [clientX - left, clientY - top];
  if (target.id === "points") {
    const distanceOf = (each) => Math.hypot(width * chart.x(each.start) - x, height * chart.y(each.length) - y);
    return { request: nearest(chart.requests, distanceOf) };
  }
  const distanceOf = (each) => Math.max(width * chart.x(each.start) - x, x - width * chart.x(each.end), 0);
  return { incident: nearest(chart.lanes[target.dataset.lane].incidents, distanceOf) };
}

function nearest(marks, distanceOf) {
  let best = { mark: null, distance: REACH };
  for (const mark of marks) {
    const distance = distanceOf(mark);
    if (distance < best.distance) best = { mark, distance };
  }
  return best.mark;
}

function showBrush({ canvas, from }, to) {
  const brush = byId("brush");
  const plot = canvas.getBoundingClientRect();
  const end = clamped(to, plot.left, plot.right);
  brush.hidden = false;
  brush.style.left = `${Math.min(from, end) - brush.parentElement.getBoundingClientRect().left}px`;
  brush.style.width = `${Math.abs(end - from)}px`;
}

function showTip(canvas, mark) {
  const { request, incident } = mark ?? {};
  const tip = byId("tip");
  tip.hidden = !request && !incident;
  if (canvas?.matches("canvas")) canvas.style.cursor = tip.hidden ? "" : "pointer";
  if (tip.hidden) return;
  const lines = request
    ? [
        `${request.name}, ${durationText(request.length)}`,
        request.user || request.agent,
        `${momentOf(request.start)}, ${request.cause}`,
      ]
    : [capitalized(incident.title), counted(incident.requests, "request"), periodText(incident.start, incident.end)];
  tip.replaceChildren(...lines.map((line) => element("p", {}, line)));

  const x = canvas.offsetLeft + canvas.clientWidth * chart.x((request ?? incident).start);
  const y = canvas.offsetTop + canvas.clientHeight * (request ? chart.y(request.length) : 0.5);
  const left = clamped(x - tip.offsetWidth / 2, 0, tip.parentElement.clientWidth - tip.offsetWidth);
  tip.style.left = `${left}px`;
  tip.style.top = `${y + REACH}px`;
  tip.style.setProperty("--pointer", `${x - left}px`);
}
