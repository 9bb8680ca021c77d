// Keeps the status page up to date. It asks often for the pipeline's state, which is cheap, and for the whole page only
// when something has arrived.

const ASK_EVERY = 2 * SECOND;
const GIVE_UP_AFTER = 8 * SECOND;
const REPORT_EVERY = 5 * SECOND;
const REST_PER_REPORT = 10; // times as long as a report took, so that watching costs the process little

async function fetchPage(query) {
  const response = await fetch(location.pathname + query, {
    cache: "no-store",
    signal: AbortSignal.timeout(GIVE_UP_AFTER),
  });
  if (!response.ok) throw new Error(`the answer was ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function copyParts(page, ids) {
  keepingPlace(() => ids.forEach((id) => patch(byId(id), page.getElementById(id))));
}

async function refreshReport() {
  const page = await fetchPage("");
  const newer = await readReport(page);
  // A request that is being read stays, even once the process has let go of it.
  for (const request of openedRequests().filter(({ key }) => !newer.requestsByKey.has(key))) {
    newer.requestsByKey.set(request.key, { ...request, isGone: true });
  }
  report = newer;
  copyParts(page, ["verdict", "warnings"]);
  await render();
}

function showContact(hasContact) {
  keepingPlace(() => {
    document.body.classList.toggle("lost-contact", !hasContact);
    if (hasContact) return;
    byId("strip").dataset.state = byId("pipeline").dataset.state = "lost";
    byId("state").textContent = "No contact";
    byId("pipeline-summary").textContent =
      "This page has lost contact with otelk8s, and keeps trying. What it shows is out of date.";
  });
  document.title = `${byId("state").textContent} · otelk8s status`;
}

async function keepUpToDate() {
  let nextReport = 0;
  showContact(true);
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, ASK_EVERY));
    try {
      copyParts(await fetchPage("?part=pipeline"), ["strip", "pipeline"]);
      const began = performance.now();
      if (!document.hidden && began >= nextReport && byId("pipeline").dataset.revision !== report.revision) {
        await refreshReport();
        nextReport = began + Math.max(REPORT_EVERY, REST_PER_REPORT * (performance.now() - began));
      }
      showContact(true);
    } catch (error) {
      console.warn(error);
      showContact(false);
    }
  }
}
