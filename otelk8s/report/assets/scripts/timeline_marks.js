// Draws the timeline's marks on its canvases.

const GRID_COLOUR = "#8885";
const LEFT_OUT_COLOUR = "#8883";

/** The timeline as timeline.js last laid it out: its range, scales, ticks, lanes, requests and columns. */
let chart;

function drawChart() {
  for (const canvas of byId("timeline").querySelectorAll("canvas.lane")) {
    drawLane(penOf(canvas), chart.lanes[canvas.dataset.lane]);
  }
  if (chart.around.length) {
    drawPoints(penOf(byId("points")), chart.requests, chart.around);
    drawColumns(penOf(byId("columns")), chart.columns);
  }
}

/** Clears a canvas, and draws the time grid on it. */
function penOf(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const sharpness = Math.max(devicePixelRatio, 2); // enough for print too
  canvas.width = width * sharpness;
  canvas.height = height * sharpness;
  const pen = canvas.getContext("2d");
  pen.scale(sharpness, sharpness);
  pen.fillStyle = GRID_COLOUR;
  for (const { time } of chart.ticks) pen.fillRect(Math.round(width * chart.x(time)), 0, 0.5, height);
  return { pen, width, height };
}

function drawLane({ pen, width, height }, { incidents }) {
  for (const incident of incidents) {
    const length = Math.max(width * (chart.x(incident.end) - chart.x(incident.start)), 3);
    pen.fillStyle = report.colours[incident.cause];
    pen.fillRect(Math.min(width * chart.x(incident.start), width - length), 4, length, height - 8);
  }
}

function drawPoints({ pen, width, height }, requests, around) {
  pen.fillStyle = GRID_COLOUR;
  for (const tick of chart.durationTicks) pen.fillRect(0, Math.round(height * chart.y(tick)), width, 0.5);

  const radius = clamped(60 / Math.sqrt(around.length), 1.25, 3.5);
  const drawn = new Set(); // a point that would land on an equal one is skipped
  const draw = (request, colour) => {
    const x = Math.round(clamped(width * chart.x(request.start), radius, width - radius));
    const y = Math.round(height * chart.y(request.length));
    const spot = `${x} ${y} ${colour} ${request.failed}`;
    if (drawn.has(spot)) return;
    drawn.add(spot);
    drawMark(pen, x, y, radius, colour, request.failed);
  };
  if (requests.length < around.length) around.forEach((request) => draw(request, LEFT_OUT_COLOUR));
  pen.globalAlpha = 0.85;
  requests.forEach((request) => draw(request, report.colours[request.cause]));

  for (const request of requests.filter((each) => view.open.includes(each.key))) {
    pen.strokeStyle = report.colours[request.cause];
    pen.beginPath();
    pen.arc(width * chart.x(request.start), height * chart.y(request.length), radius + 4, 0, 2 * Math.PI);
    pen.stroke();
  }
}

function drawMark(pen, x, y, radius, colour, failed) {
  pen.fillStyle = pen.strokeStyle = colour;
  pen.lineWidth = Math.max(radius / 2, 1);
  pen.beginPath();
  if (failed) {
    pen.moveTo(x - radius, y - radius);
    pen.lineTo(x + radius, y + radius);
    pen.moveTo(x - radius, y + radius);
    pen.lineTo(x + radius, y - radius);
    pen.stroke();
  } else {
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
  }
}

function drawColumns({ pen, width, height }, { step, byStart, tallest }) {
  for (const [start, requests] of byStart) {
    const left = width * chart.x(start);
    const thickness = Math.max(width * chart.x(start + step) - left - 1, 1);
    const pixelsEach = Math.max((height - 4) / tallest, 1.5 / requests.length);
    let top = height;
    for (const { value: cause, count } of commonest(requests, "cause")) {
      top -= count * pixelsEach;
      pen.fillStyle = report.colours[cause];
      pen.fillRect(left, top, thickness, count * pixelsEach);
    }
  }
}
