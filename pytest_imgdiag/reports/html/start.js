// Ties the controls to the view, and the view to the parts of the page.

function showScope() {
  const scope = currentScope();
  byId("scope").value = scope.key;
  byId("scope-description").textContent = scope.description;
  fill("missing-process", missingNote([view.process], `It shows ${scope.label} instead.`));
  showTotals();
  showPageMap();
}

// By key of the view, the part of the page that shows it.
const LANDINGS = new Map(Object.entries({
  explore: ["process"],
  map: ["mark", "name", "image", "page"],
  rankings: ["kind", "search", orderKey("ranking")],
  processes: ["process-search", orderKey("process-table")],
  "side-by-side": ["compared", "compared-kind", orderKey("comparison")],
}).flatMap(([id, keys]) => keys.map((key) => [key, id])));

function scrollToPlace(place) {
  const last = Object.keys(place).findLast((key) => LANDINGS.has(key));
  if (last === undefined) return;
  const id = byId("missing-process").hasChildNodes() ? "explore" : LANDINGS.get(last);
  byId(id).scrollIntoView();
  if (id === "map") {
    reveal(chosenCell());
    chosenCell().node.closest("[role=listbox]").focus({ preventScroll: true });
  } else if (id === "explore") {
    byId("scope").focus({ preventScroll: true });
  }
}

// A link names only a place, so the rest of the view stays as it is.
function followLink(event) {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (anchor.closest("nav")) {
    byId(anchor.hash.slice(1)).scrollIntoView();
    return;
  }
  const place = viewAt(anchor.hash);
  go({ ...NO_PLACE, ...place });
  scrollToPlace(place);
}

// On a reload, and on the way back, the browser restores the position by itself.
function landOnce() {
  if (history.state !== VISITED) scrollToPlace(viewAt(location.hash));
  history.replaceState(VISITED, "");
}

function start() {
  byId("scope").append(...scopes.map(({ key, label }) => element("option", { value: key }, label)));
  byId("scope").onchange = ({ target }) => go({ ...NO_PLACE, process: target.value });
  for (const [group, table] of [["kind", "ranking"], ["compared-kind", "comparison"]]) {
    for (const box of document.getElementsByName(group)) {
      box.onchange = () => go({ [orderKey(table)]: undefined, [group]: box.value });
    }
  }
  for (const box of document.querySelectorAll("[type=search]")) {
    box.oninput = () => amend({ [box.id]: box.value || undefined });
  }
  document.onclick = followLink;
  window.onhashchange = () => {
    followAddress();
    landOnce();
  };

  drawOn(["process"], showScope);
  drawOn(["process", "mark", "name"], showMarks);
  drawOn(["process", "mark", "name", "image", "page"], showChosenPage);
  drawOn(["process", "search"], showHits);
  drawTableOn(["process", "kind", "search"], "ranking", showRanking);
  byId("explore").hidden = false;
  if (allProcesses.length > 1) {
    byId("processes").hidden = byId("to-processes").hidden = false;
    drawTableOn(["process-search"], "process-table", showProcesses);
    drawTableOn(["compared", "compared-kind"], "comparison", showComparison);
  }
  followAddress();
  landOnce();
}

if (scopes.length) start();
