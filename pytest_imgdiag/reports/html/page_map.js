// The map of every page, by section and state, with the marked pages and the chosen one.

const DENSE_PAGES = 2500;
const MAX_PAGE_LINKS = 12;

// One for each image of the scope, by the image's key.
let maps = new Map();
// What `find` gave for the view's mark.
let marked = null;

function showPageMap() {
  const scope = currentScope();
  const byImage = groupBy(scope.processes, ({ image }) => image);
  maps = new Map([...byImage].map(([key, processes], index) => (
    [key, imageMap(scope.target.images[key], processes, `page-${index}`, byImage.size > 1)]
  )));
  fill("maps", ...[...maps.values()].map(({ node }) => node));
  byId("map-shades").hidden = !scope.isDeviceWide;
  for (const state of Object.keys(STATES)) {
    byId(`legend-${state}`).hidden = byId("maps").querySelector(`.pages .${state}`) === null;
  }
}

const cellAt = ({ process, page }) => maps.get(process.image).cells.get(page);

function showMarks() {
  const scope = currentScope();
  const mark = { mark: view.mark, name: view.name };
  marked = find(scope.processes, mark);
  const places = groupsOf(marked.places, cellAt).map(([place]) => place);
  byId("maps").querySelectorAll("[data-marked]").forEach((node) => node.removeAttribute("data-marked"));
  places.forEach((place) => cellAt(place).node.setAttribute("data-marked", ""));
  byId("maps").classList.toggle("has-marks", places.length > 0);
  byId("marked").hidden = view.mark === undefined;
  const where = places.length ? `is on ${counted(places.length, "marked page")}:` : `marks no page in ${scope.label}`;
  fill("marked",
    element("b", {}, marked.title), ` ${where} `,
    ...places.slice(0, MAX_PAGE_LINKS).flatMap((place) => [pageLink(scope, place, mark), " "]),
    places.length > MAX_PAGE_LINKS && "… ",
    "· ", link("Clear marks", placeOf(scope)));
}

// The page of the address, or else one that is marked, or else the busiest.
function chosenCell() {
  const map = maps.get(view.image) ?? [...maps.values()][0];
  return map.cells.get(Number(view.page)) ?? (marked.places.length ? cellAt(clearestPlace(marked)) : map.busiest);
}

function showChosenPage() {
  const cell = chosenCell();
  byId("maps").querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  cell.node.setAttribute("aria-selected", "true");
  cell.node.closest("[role=listbox]").setAttribute("aria-activedescendant", cell.node.id);
  showPage(currentScope(), cell, marked);
}

function worstState(pageRows, processes) {
  const found = Object.keys(STATES).find((state) => pageRows.some((pageRow) => pageRow.state === state));
  return found ?? (processes.some(lacksDirtyPages) ? "unchanged" : "clean");
}

function imageMap(image, processes, idPrefix, isOneOfSeveral) {
  // By page: its row in each process in which it is not clean.
  const rowsByPage = groupBy(pagesOf(processes), ({ page }) => page);
  const runsBySection = groupBy(image.runs.map(readRun), ({ section }) => section);
  // In the order in which they are drawn.
  const cells = [];
  const placeOfCell = ({ page }) => ({ page, image: isOneOfSeveral ? processes[0].image : undefined });

  function pageCell(run, position) {
    const page = run.first + position;
    const pageRows = rowsByPage.get(page) ?? [];
    const state = worstState(pageRows, processes);
    const where = [run.section, run.component].filter(Boolean).join(" of ");
    const node = element("i", { id: `${idPrefix}-${page}`, class: state, role: "option" });
    node.title = `page ${page}, ${where}: ${STATES[state]}`;
    if (pageRows.length) node.style.setProperty("--share", pageRows.length / processes.length);
    const cell = { node, page, where, state, pageRows, image, processes, index: cells.length };
    node.onclick = () => {
      go(placeOfCell(cell));
      reveal(cell);
    };
    cells.push(cell);
    return cell;
  }

  function sectionRow([section, runs]) {
    const own = runs.flatMap((run) => Array.from({ length: run.count }, (_, at) => pageCell(run, at)));
    const notClean = own.filter(({ pageRows }) => pageRows.length).length;
    return element("div", { class: "section", role: "group", "aria-label": section },
      element("div", { class: "label" }, section,
        element("small", {}, `${formatCount(notClean)} of ${formatCount(own.length)}`)),
      element("div", { class: "pages" }, own.map(({ node }) => node)));
  }

  function destination(key) {
    const chosen = cells.includes(chosenCell()) ? chosenCell() : busiest;
    const from = chosen.index;
    const columns = getComputedStyle(chosen.node.parentNode).gridTemplateColumns.split(" ").length;
    const near = (step) => cells[Math.min(Math.max(from + step, 0), cells.length - 1)];
    const withMark = cells.filter(({ node }) => node.hasAttribute("data-marked"));
    const stops = withMark.length ? withMark : cells.filter(({ pageRows }) => pageRows.length);
    return {
      ArrowLeft: near(-1),
      ArrowRight: near(1),
      ArrowUp: near(-columns),
      ArrowDown: near(columns),
      Home: cells[0],
      End: cells.at(-1),
      Enter: chosen,
      n: stops.find((cell) => cell.index > from) ?? stops[0],
      p: stops.findLast((cell) => cell.index < from) ?? stops.at(-1),
    }[key];
  }

  function onkeydown(event) {
    const cell = event.ctrlKey || event.metaKey || event.altKey ? null : destination(event.key);
    if (!cell) return;
    event.preventDefault();
    amend(placeOfCell(cell));
    reveal(cell);
  }

  const box = element("div",
    { role: "listbox", tabindex: 0, "aria-label": `Pages of ${image.label}`, onkeydown },
    [...runsBySection].map(sectionRow));
  box.classList.toggle("dense", cells.length > DENSE_PAGES);
  const entriesByPage = groupBy(entriesOf(processes), ({ page }) => page);
  const weight = ({ pageRows, page }) => pageRows.length + (entriesByPage.get(page)?.length ?? 0);
  const busiest = cells.reduce((best, cell) => (weight(cell) > weight(best) ? cell : best));
  return {
    node: element("div", {}, isOneOfSeveral && element("h3", {}, image.label), box),
    cells: new Map(cells.map((cell) => [cell.page, cell])),
    busiest,
  };
}

function reveal(cell) {
  cell.node.scrollIntoView({ block: "nearest" });
}
