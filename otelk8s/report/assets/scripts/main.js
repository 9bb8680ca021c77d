// Starts the page, and listens to the reader.

function onClick(event) {
  const control = event.target.closest("[data-view], [data-toggle], [data-more], [data-then]");
  const wantsAnotherTab = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!control || wantsAnotherTab) return;
  event.preventDefault();
  control.focus({ preventScroll: true }); // Safari does not focus what is clicked
  const { toggle, more, then } = control.dataset;
  if (toggle) navigate(toggle, { replace: true });
  else if (more) showMore(more);
  else if (control.dataset.view) navigate(control.getAttribute("href"), { then });
  else goTo(byId(then));
}

function listenToInput(name) {
  const input = byId(name);
  // The first letter is a step for Back, and the others change that step.
  input.addEventListener("input", () => navigate(urlWith({ [name]: input.value }), { replace: Boolean(view[name]) }));
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const { requests } = select();
    const open = requests.length === 1 ? requests.map((request) => request.key) : view.open;
    navigate(urlWith({ open }), { replace: true, then: "requests" });
  });
}

async function onHistory() {
  await render();
  for (const name of ["search", "least"]) byId(name).value = view[name];
}

async function start() {
  report = await readReport(document);
  await render();
  const [linked] = openedRequests();
  if (linked && byId(`request-${linked.key}`)) goTo(byId(`request-${linked.key}`));

  document.addEventListener("click", onClick);
  listenToInput("search");
  listenToInput("least");
  listenToTimeline((changes, then) => navigate(urlWith(changes), { then }));
  addEventListener("popstate", onHistory);
  addEventListener("resize", render);
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  document.body.dataset.ready = "true";
  if (isLive) keepUpToDate();
}

start();
