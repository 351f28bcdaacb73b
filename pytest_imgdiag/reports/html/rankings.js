// What dirtied the pages of the chosen scope: the ranked tables, and the search.

const KIND_TITLES = { holders: "Holder", fields: "Field", classes: "Class", causes: "Cause", callers: "Caller" };

// The kind that the view asks for, if this scope has such a choice.
function chosenKind(group) {
  const boxes = [...document.querySelectorAll(`label:not([hidden]) > [name=${group}]`)];
  const box = boxes.find(({ value }) => value === view[group]) ?? boxes[0];
  box.checked = true;
  return box.value;
}

// Only its sums are measured, and they count in no other figure.
const isLoad = (kind, name) => kind === "causes" && name === "load";

// A name that opens to what is behind it.
function rankedName(scope, kind, { name, owned, jar }) {
  if (isLoad(kind, name)) return [name, " ", tag("rewritten by ART as it loaded the image, and on no page of the map")];
  const mark = markOf(kind, name);
  const remarks = [jar, owned && "runtime-owned"].filter(Boolean).join(", ");
  return folded([name, " ", tag(remarks)], () => {
    const found = find(scope.processes, mark);
    return found.places.length ? foundList(scope, found, mark) : note("Not in any listed object or method.");
  });
}

function rankingColumns(scope, kind) {
  const inBytes = (pages) => formatBytes(pages * scope.target.pageSize);
  const [unit, format] = scope.isDeviceWide ? ["memory", inBytes] : ["pages", formatCount];
  const hasBar = (row) => !isLoad(kind, row.name);
  const name = { title: KIND_TITLES[kind], isText: true, value: (row) => row.name,
    cell: (row) => rankedName(scope, kind, row) };
  const touched = { title: `Touched ${unit}`, value: (row) => row.touched, hasBar,
    cell: (row) => (hasBar(row) ? link(format(row.touched), placeOf(scope, markOf(kind, row.name))) : format(row.touched)),
    hint: "Pages that hold its changes. Follow a figure to mark them on the map" };
  const extra = { title: scope.isDeviceWide ? "Processes" : "Bytes", value: (row) => row.extra };
  // Holders and callers have no count of bytes.
  const last = scope.isDeviceWide || !["holders", "callers"].includes(kind) ? [extra] : [];
  if (kind === "callers") {
    const written = { ...touched, title: scope.isDeviceWide ? "Memory" : "Pages",
      hint: "Pages that it was the first to write" };
    return [name, written, ...last];
  }
  const sole = { title: `Sole ${unit}`, value: (row) => row.sole, format, hasBar,
    hint: "Pages that hold no other change, which a fix could give back" };
  return [name, sole, touched, { title: "Objects", value: (row) => row.objects }, ...last];
}

function showRanking() {
  const scope = currentScope();
  document.querySelector("[name=kind][value=callers]").parentNode.hidden = !scope.source.callers.length;
  const kind = chosenKind("kind");
  const matches = matcher(view.search);
  const rows = readRanking(scope.source[kind]);
  // A trace names the caller of each page, whether or not anything changed on it.
  for (const group of kind === "callers" ? [] : pageGroupsOf(scope.processes)) {
    rows.splice(rows.findLastIndex(({ touched }) => touched >= group.touched) + 1, 0, group);
  }
  const why = rows.length ? `None of the ${kind} has this in its own name.` : `No dirty ${kind} to show.`;
  showTable("ranking", rankingColumns(scope, kind), rows.filter(({ name }) => matches(name)),
    scope.processes.some(lacksObjects) ? "Objects could not be measured here." : why);
}

// For a search such as "page 788" or "788": that page, in each image that has it.
function pagesNumbered(scope, search) {
  const page = Number(search.match(/^\s*(?:page\s*)?(\d+)\s*$/i)?.[1]);
  return groupsOf(scope.processes, ({ image }) => image)
    .map(([process]) => ({ process, page })).filter(cellAt);
}

function showHits() {
  const scope = currentScope();
  const mark = { mark: "search", name: view.search ?? "" };
  byId("search").value = mark.name;
  if (!mark.name.trim()) {
    fill("hits");
    return;
  }
  const found = find(scope.processes, mark);
  const elsewhere = scopes.filter((other) => (
    !other.isDeviceWide && !scope.processes.includes(other.source) && find(other.processes, mark).places.length
  ));
  const nothing = `No change, suspect or stack of ${scope.label} matches ${found.title}. That does not show that it is `
    + "clean: a misspelt name finds nothing either, and neither does an object that was only locked.";
  const pages = pagesNumbered(scope, mark.name);
  fill("hits",
    listing("Pages of this number", pages, (place) => pageLink(scope, place)),
    found.places.length === 0 ? pages.length === 0 && note(nothing) : element("div", {},
      element("h4", {}, "Matches ", link("Mark them all on the map", placeOf(scope, mark))),
      foundList(scope, found, mark)),
    listing("Found in other processes", elsewhere, (other) => link(other.label, placeOf(other, mark))));
}
