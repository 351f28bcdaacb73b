// The map of every page, by section and state, and the list of what is on the chosen one.

const DENSE_PAGES = 2500;
const MAX_LISTED = 12;

function showPageMap(scope) {
  const keys = [...new Set(scope.processes.map((process) => process.image))];
  const maps = keys.map((key, index) => {
    const processes = scope.processes.filter((process) => process.image === key);
    return imageMap(scope.target, key, processes, `page-${index}`, keys.length > 1);
  });
  byId("maps").replaceChildren(...maps.map((map) => map.node));
  byId("map-shades").hidden = !scope.isDeviceWide;
  byId("legend-differing").hidden = scope.source.totals.dirty_pages !== null;
  maps[0].chooseBusiest();
}

// By page: the processes in which it is not clean, each with its row for the page.
function visitsByPage(processes) {
  const visits = new Map();
  for (const process of processes) {
    for (const row of process.pages) {
      if (!visits.has(row[0])) visits.set(row[0], []);
      visits.get(row[0]).push({ process, ...readPage(row) });
    }
  }
  return visits;
}

function countEntries(processes) {
  const counts = new Map();
  for (const [page] of processes.flatMap((process) => process.entries)) {
    counts.set(page, (counts.get(page) ?? 0) + 1);
  }
  return counts;
}

const worstState = (visits) => (
  Object.keys(STATES).find((state) => visits.some((visit) => visit.state === state)) ?? "clean"
);

function imageMap(target, imageKey, processes, idPrefix, isLabelled) {
  const image = target.images[imageKey];
  const visits = visitsByPage(processes);
  const runs = image.runs.map(readRun);
  const sections = [...new Set(runs.map((run) => run.section))];
  // In the order in which they are drawn.
  const cells = [];
  let chosen = null;

  function pageCell(run, position) {
    const page = run.first + position;
    const found = visits.get(page) ?? [];
    const state = worstState(found);
    const offset = run.offset + position * target.pageSize;
    const title = `${run.component} +0x${offset.toString(16)}, ${run.section}`;
    const node = element("i", { id: `${idPrefix}-${page}`, class: state, role: "option" });
    node.title = `${title}: ${STATES[state]}`;
    if (found.length) node.style.setProperty("--share", found.length / processes.length);
    const cell = { node, page, title, state, visits: found, index: cells.length };
    node.onclick = () => choose(cell);
    cells.push(cell);
    return node;
  }

  function sectionRow(section) {
    const first = cells.length;
    const nodes = runs.filter((run) => run.section === section).flatMap((run) => (
      Array.from({ length: run.count }, (_, position) => pageCell(run, position))
    ));
    const marked = cells.slice(first).filter((cell) => cell.visits.length).length;
    return element("div", { class: "section", role: "group", "aria-label": section },
      element("div", { class: "label" }, section,
        element("small", {}, `${formatCount(marked)} of ${formatCount(nodes.length)}`)),
      element("div", { class: "pages" }, nodes));
  }

  function choose(cell) {
    byId("maps").querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    chosen = cell;
    cell.node.setAttribute("aria-selected", "true");
    box.setAttribute("aria-activedescendant", cell.node.id);
    showPage(image, cell, processes.length);
  }

  function destination(key) {
    const from = chosen.index;
    const columns = getComputedStyle(chosen.node.parentNode).gridTemplateColumns.split(" ").length;
    const near = (step) => cells[Math.min(Math.max(from + step, 0), cells.length - 1)];
    const marked = cells.filter((cell) => cell.visits.length);
    return {
      ArrowLeft: near(-1),
      ArrowRight: near(1),
      ArrowUp: near(-columns),
      ArrowDown: near(columns),
      Home: cells[0],
      End: cells.at(-1),
      Enter: chosen,
      n: marked.find((cell) => cell.index > from) ?? marked[0],
      p: marked.findLast((cell) => cell.index < from) ?? marked.at(-1),
    }[key];
  }

  function onkeydown(event) {
    const cell = event.ctrlKey || event.metaKey || event.altKey ? null : destination(event.key);
    if (!cell) return;
    event.preventDefault();
    choose(cell);
    cell.node.scrollIntoView({ block: "nearest" });
  }

  const box = element("div",
    { role: "listbox", tabindex: 0, "aria-label": `Pages of ${image.label}`, onkeydown },
    sections.map(sectionRow));
  box.classList.toggle("dense", cells.length > DENSE_PAGES);
  const entryCounts = countEntries(processes);
  const weight = (cell) => cell.visits.length + (entryCounts.get(cell.page) ?? 0);
  chosen = cells.reduce((best, cell) => (weight(cell) > weight(best) ? cell : best));
  return {
    node: element("div", {}, isLabelled && element("h3", {}, image.label), box),
    chooseBusiest: () => choose(chosen),
  };
}

function showPage(image, { page, title, state, visits }, processCount) {
  const entries = visits.flatMap(({ process }) => onPage(process.entries, page).map(readEntry));
  const tables = visits.flatMap(({ process }) => onPage(process.tables, page).map(readTable));
  const suspects = new Map(visits.flatMap((visit) => visit.suspects).map((s) => [s.title, s]));
  const facts = processCount > 1
    ? `in ${visits.length || processCount} of ${processCount} processes` : visits[0]?.facts ?? "";
  const parts = [
    element("h3", {}, title),
    element("p", {}, element("span", { class: `state ${state}` }, STATES[state]), facts && ` · ${facts}`),
    entries.length > 0 && entryList(entries),
    listing("Changes outside objects", tables, ({ section, cause, bytes }) => (
      `${section}: ${counted(bytes, "byte")} (${cause})`
    )),
    listing("Likeliest to have been locked or rewritten", [...suspects.values()], (suspect) => (
      [suspect.title, " ", element("span", { class: "tag" }, suspect.reason)]
    )),
    processCount > 1 && listing("Processes", visits, ({ process }) => (
      link(process.scope.label, () => showScope(process.scope))
    )),
    listing("All objects on this page, by class", readResidents(image, page), ({ name, count }) => (
      `${formatCount(count)} × ${name}`
    )),
  ];
  byId("page").replaceChildren(...parts.filter(Boolean));
  byId("page").scrollTop = 0;
}

function listing(title, items, describe) {
  if (items.length === 0) return false;
  const list = (some) => (
    element("ul", { class: "plain" }, some.map((item) => element("li", {}, describe(item))))
  );
  const rest = items.slice(MAX_LISTED);
  return element("div", {}, element("h4", {}, title), list(items.slice(0, MAX_LISTED)),
    rest.length > 0 && element("details", {}, element("summary", {}, `${rest.length} more`), list(rest)));
}
