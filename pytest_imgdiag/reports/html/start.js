// Ties the controls to the view, and the view to the parts of the page.

function showScope() {
  const scope = currentScope();
  byId("scope").value = scope.key;
  byId("scope-description").textContent = scope.description;
  showTotals();
  showPageMap();
}

function scrollToPlace({ mark, page }) {
  const isOnMap = mark !== undefined || page !== undefined;
  byId(isOnMap ? "map" : "explore").scrollIntoView();
  if (isOnMap) reveal(chosenCell());
  (isOnMap ? chosenCell().node.closest("[role=listbox]") : byId("scope")).focus({ preventScroll: true });
}

// A link names only a place, so the rest of the view stays as it is.
function followLink(event) {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const place = viewAt(anchor.hash);
  go({ ...NO_PLACE, ...place });
  scrollToPlace(place);
}

function start() {
  byId("scope").append(...scopes.map(({ key, label }) => element("option", { value: key }, label)));
  byId("scope").onchange = ({ target }) => go({ ...NO_PLACE, process: target.value });
  for (const [group, table] of [["kind", "ranking"], ["compared-kind", "comparison"]]) {
    for (const box of document.getElementsByName(group)) {
      box.onchange = () => go({ [group]: box.value, [orderKey(table)]: undefined });
    }
  }
  for (const box of document.querySelectorAll("[type=search]")) {
    box.oninput = () => amend({ [box.id]: box.value || undefined });
  }
  document.onclick = followLink;
  window.onhashchange = followAddress;

  drawOn(["process"], showScope);
  drawOn(["process", "mark", "name"], showMarks);
  drawOn(["process", "mark", "name", "image", "page"], showChosenPage);
  drawOn(["process", "search"], showHits);
  drawTableOn(["process", "kind", "search"], "ranking", showRanking);
  byId("explore").hidden = false;
  if (allProcesses.length > 1) {
    byId("processes").hidden = false;
    drawTableOn(["process-search"], "process-table", showProcesses);
    drawTableOn(["compared", "compared-kind"], "comparison", showComparison);
  }
  followAddress();
  // On a reload, and on the way back, the browser restores the position by itself.
  if (location.hash && performance.getEntriesByType("navigation")[0]?.type === "navigate") scrollToPlace(view);
}

if (scopes.length) start();
