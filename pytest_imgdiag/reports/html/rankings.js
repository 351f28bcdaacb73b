// What dirtied the pages of the chosen scope: the ranked tables, and the search.

const KIND_TITLES = { holders: "Holder", fields: "Field", classes: "Class", causes: "Cause", callers: "Caller" };

// The kind that the view asks for, if this scope has such a choice.
function chosenKind(group) {
  const boxes = [...document.querySelectorAll(`label:not([hidden]) > [name=${group}]`)];
  const box = boxes.find(({ value }) => value === view[group]) ?? boxes[0];
  box.checked = true;
  return box.value;
}

// A name that opens to what is behind it.
function rankedName(scope, kind, { name, owned, jar }) {
  const mark = { mark: kind, name };
  const remarks = [jar, owned && "runtime-owned"].filter(Boolean).join(", ");
  return folded([name, " ", tag(remarks)], () => {
    const found = find(scope.processes, mark);
    return found.places.length ? foundList(scope, found, mark) : note("Not in any listed object or method.");
  });
}

function rankingColumns(scope, kind) {
  const inBytes = (pages) => formatBytes(pages * scope.target.pageSize);
  const [unit, format] = scope.isDeviceWide ? ["memory", inBytes] : ["pages", formatCount];
  const name = { title: KIND_TITLES[kind], isText: true, value: (row) => row.name,
    cell: (row) => rankedName(scope, kind, row) };
  const touched = { title: `Touched ${unit}`, value: (row) => row.touched, bar: true,
    cell: (row) => link(format(row.touched), placeOf(scope, { mark: kind, name: row.name })),
    hint: "Pages that hold its changes. Follow a figure to mark them on the map" };
  const extra = { title: scope.isDeviceWide ? "Processes" : "Bytes", value: (row) => row.extra };
  // Holders and callers have no count of bytes.
  const last = scope.isDeviceWide || !["holders", "callers"].includes(kind) ? [extra] : [];
  if (kind === "callers") {
    const written = { ...touched, title: scope.isDeviceWide ? "Memory" : "Pages",
      hint: "Pages that it was the first to write" };
    return [name, written, ...last];
  }
  const sole = { title: `Sole ${unit}`, value: (row) => row.sole, format, bar: true,
    hint: "Pages that hold no other change, which a fix could give back" };
  return [name, sole, touched, { title: "Objects", value: (row) => row.objects }, ...last];
}

function showRanking() {
  const scope = currentScope();
  document.querySelector("[name=kind][value=callers]").parentNode.hidden = !scope.source.callers.length;
  const kind = chosenKind("kind");
  const matches = matcher(view.search);
  const rows = readRanking(scope.source[kind]);
  const why = rows.length ? `None of the ${kind} has this in its own name.` : `No dirty ${kind} to show.`;
  showTable("ranking", rankingColumns(scope, kind), rows.filter(({ name }) => matches(name)),
    scope.processes.some(lacksObjects) ? "Objects could not be measured here." : why);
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
  fill("hits",
    found.places.length === 0 ? note(nothing) : element("div", {},
      element("h4", {}, "Matches ", link("Mark them all on the map", placeOf(scope, mark))),
      foundList(scope, found, mark)),
    listing("Found in other processes", elsewhere, (other) => link(other.label, placeOf(other, mark))));
}
