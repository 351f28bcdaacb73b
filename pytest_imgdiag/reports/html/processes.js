// Each process's totals, and the ticked ones side by side.

const COMPARED_AT_FIRST = 4;
const MAX_COMPARED_CHANGES = 3;
const UNNAMED = "<unnamed>";
const TOTALS = [
  { title: "Dirty pages", metric: "dirty_pages", size: "dirty_bytes" },
  { title: "False dirty", metric: "false_dirty_pages" },
  { title: "Private dirty", metric: "private_dirty_pages", size: "private_dirty_bytes" },
  { title: "Differing pages", metric: "differing_pages", size: "differing_bytes" },
  { title: "Dirty objects", metric: "dirty_objects", size: "dirty_object_bytes" },
  { title: "Dirty methods", metric: "dirty_methods" },
];

// The other totals are of the boot image alone, here as in a rule.
const RUNTIME_TOTAL = { title: "Runtime dirty pages", metric: "runtime_dirty_pages" };
const hasSpaces = ({ totals }) => typeof totals.runtime_dirty_pages === "number";

function showTotals() {
  const { source } = currentScope();
  const { totals, spaces } = source;
  fill("spaces", ...spaces.map((line) => element("p", {}, line)),
    hasSpaces(source) && element("h4", {}, "In the boot image"));
  fill("totals", ...TOTALS.map(({ title, metric, size }) => (
    element("div", {}, element("dt", {}, title), element("dd", {}, formatCount(totals[metric]),
      Boolean(totals[size]) && element("small", {}, formatBytes(totals[size]))))
  )));
}

// What the rows of a comparison add up to.
function pagesInAll(process) {
  const { totals } = process;
  if (hasSpaces(process)) return counted(totals.runtime_dirty_pages, "runtime dirty page");
  return lacksDirtyPages(process) ? counted(totals.differing_pages, "differing page") : counted(totals.dirty_pages, "dirty page");
}

function comparedProcesses() {
  if (view.compared === undefined) {
    const children = data.targets.flatMap((target) => target.processes);
    return (children.length > 1 ? children : allProcesses).slice(0, COMPARED_AT_FIRST);
  }
  const keys = view.compared.split(" ");
  return allProcesses.filter(({ key }) => keys.includes(key));
}

function processCell(process) {
  const { key, label } = process.scope;
  const box = element("input", { type: "checkbox", value: key, "aria-label": `Compare ${label}` });
  box.checked = comparedProcesses().includes(process);
  box.onchange = () => {
    const others = comparedProcesses().map((each) => each.key).filter((other) => other !== key);
    go({ compared: [...others, ...(box.checked ? [key] : [])].join(" ") });
  };
  return [box, " ", link(label, placeOf(process.scope))];
}

function showProcesses() {
  byId("process-search").value = view["process-search"] ?? "";
  // A zygote is measured against its image, so its figures would dwarf those of its children.
  const withSpaces = allProcesses.some((process) => !process.scope.isZygote && hasSpaces(process));
  byId("process-note").hidden = !withSpaces;
  const hasBar = ({ scope }) => !scope.isZygote;
  const columns = [
    { title: "Process", isText: true, value: (process) => process.scope.label, cell: processCell },
    ...[...(withSpaces ? [RUNTIME_TOTAL] : []), ...TOTALS].map(({ title, metric }, index) => (
      { title, value: (process) => process.totals[metric] ?? null, hasBar: index === 0 ? hasBar : undefined }
    )),
  ];
  const matches = matcher(view["process-search"]);
  const rows = allProcesses.filter(({ scope }) => matches(scope.label));
  showTable("process-table", columns, rows, "No process matches.");
}

// By name: what a process has of it, as its pages, a count of its parts, and the words for its cell.
function comparedItems(process, kind) {
  const ofRow = ({ name, objects, touched }) => {
    const words = [counted(touched, "page"), ...(objects ? [counted(objects, "object")] : [])].join(", ");
    return [name, { pages: touched, count: objects || touched, words }];
  };
  const ofObject = ([title, entries]) => {
    const changes = entries.flatMap((entry) => entry.changes);
    const count = entries.reduce((sum, { omitted }) => sum + omitted, changes.length);
    const pages = distinct(entries.map(({ page }) => page)).length;
    const what = count > MAX_COMPARED_CHANGES ? counted(count, "change") : changes.map(shortChange).join(";\n");
    return [title, { pages, count, words: pages > 1 ? `${what} on ${counted(pages, "page")}` : what }];
  };
  const named = kind === "objects"
    ? [...groupBy(entriesOf([process]), ({ title }) => title)].map(ofObject) : readRanking(process[kind]).map(ofRow);
  return new Map([...pageGroupsOf([process]).map(ofRow), ...named]);
}

// Without the field's type and class, or the note on its value.
const shortChange = ({ declaration, after }) => `${declaration.split(/[ .]/).at(-1)} = ${after.split(" [")[0]}`;

const COMPARED_TITLES = {
  objects: "Object or method",
  fields: "Field",
  classes: "Class",
  causes: "Cause",
};

const spreadOf = (counts) => Math.max(...counts) - Math.min(...counts);

function showComparison() {
  const kind = chosenKind("compared-kind");
  const processes = comparedProcesses();
  fill("missing-compared", missingNote(view.compared?.split(" ") ?? [], "The others are compared."));
  for (const box of byId("process-table").querySelectorAll("input")) {
    box.checked = processes.some(({ key }) => key === box.value);
  }
  const items = processes.map((process) => comparedItems(process, kind));
  const hasPlaceholders = items.map((own) => [...own.keys()].some((name) => name.includes(UNNAMED)));
  // A placeholder is another class in another build, and may hide one that the other build names.
  const isKnown = ({ name, image }, index) => {
    const process = processes[index];
    if (PAGE_GROUPS.has(name)) return lacksDirtyPages(process) === (PAGE_GROUPS.get(name) === "private_dirty");
    if (lacksObjects(process)) return false;
    if (name.includes(UNNAMED)) return process.image === image;
    return !hasPlaceholders[index]
      || items.some((own, other) => own.has(name) && processes[other].image === process.image);
  };
  const subjects = new Map(items.flatMap((own, index) => [...own.keys()].map((name) => {
    const image = name.includes(UNNAMED) ? processes[index].image : null;
    return [`${image} ${name}`, { name, image }];
  })));
  // The largest difference in pages comes first, and then what only some processes changed.
  const rows = [...subjects.values()].map(({ name, image }) => {
    const measured = items.filter((_, index) => isKnown({ name, image }, index));
    const counts = measured.map((own) => own.get(name)?.count ?? 0);
    const isInAll = kind === "objects" && !counts.includes(0);
    const variants = distinct(measured.map((own) => own.get(name)?.words)).length;
    const pages = spreadOf(measured.map((own) => own.get(name)?.pages ?? 0));
    return { name, image, pages, isInAll, variants, spread: spreadOf(counts) };
  }).sort((a, b) => b.pages - a.pages || a.isInAll - b.isInAll || b.spread - a.spread || b.variants - a.variants);
  const columns = [
    { title: COMPARED_TITLES[kind], isText: true, value: ({ name }) => name },
    ...processes.map((process, index) => ({
      title: process.scope.label,
      key: process.key,
      subtitle: pagesInAll(process),
      class: "number words",
      value: (row) => (isKnown(row, index) ? items[index].get(row.name)?.pages ?? 0 : null),
      cell: (row) => {
        if (!isKnown(row, index)) return "n/a";
        const { name } = row;
        const item = items[index].get(name);
        if (!item) return PAGE_GROUPS.has(name) ? "none" : "unchanged";
        return isLoad(kind, name) ? item.words : link(item.words, placeOf(process.scope, markOf(kind, name)));
      },
    })),
  ];
  showTable("comparison", columns, rows, processes.length ? "Nothing to compare." : "Tick the processes to compare.");
}
