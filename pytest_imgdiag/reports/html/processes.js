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

function showTotals() {
  const { totals } = currentScope().source;
  fill("totals", ...TOTALS.map(({ title, metric, size }) => (
    element("div", {}, element("dt", {}, title), element("dd", {}, formatCount(totals[metric]),
      Boolean(totals[size]) && element("small", {}, formatBytes(totals[size]))))
  )));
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
  const columns = [
    { title: "Process", isText: true, value: (process) => process.scope.label, cell: processCell },
    ...TOTALS.map(({ title, metric }, index) => (
      { title, value: (process) => process.totals[metric], bar: index === 0 }
    )),
  ];
  const matches = matcher(view["process-search"]);
  const rows = allProcesses.filter(({ scope }) => matches(scope.label));
  showTable("process-table", columns, rows, "No process matches.");
}

// By name: what a process has of it, as a count and as the words for its cell.
function comparedItems(process, kind) {
  if (kind !== "objects") {
    return new Map(readRanking(process[kind]).map(({ name, objects, touched }) => {
      const count = kind === "causes" ? touched : objects;
      return [name, { count, words: formatCount(count) }];
    }));
  }
  return new Map([...groupBy(entriesOf([process]), ({ title }) => title)].map(([title, entries]) => {
    const changes = entries.flatMap((entry) => entry.changes);
    const count = entries.reduce((sum, { omitted }) => sum + omitted, changes.length);
    const words = count > MAX_COMPARED_CHANGES ? counted(count, "change") : changes.map(shortChange).join(";\n");
    return [title, { count, words }];
  }));
}

// Without the field's type and class, or the note on its value.
const shortChange = ({ declaration, after }) => `${declaration.split(/[ .]/).at(-1)} = ${after.split(" [")[0]}`;

const COMPARED_TITLES = {
  objects: "Object or method",
  fields: "Field (dirty objects)",
  classes: "Class (dirty objects)",
  causes: "Cause (touched pages)",
};

function showComparison() {
  const kind = chosenKind("compared-kind");
  const processes = comparedProcesses();
  for (const box of byId("process-table").querySelectorAll("input")) {
    box.checked = processes.some(({ key }) => key === box.value);
  }
  const items = processes.map((process) => comparedItems(process, kind));
  const hasPlaceholders = items.map((own) => [...own.keys()].some((name) => name.includes(UNNAMED)));
  // A placeholder is another class in another build, and may hide one that the other build names.
  const isKnown = ({ name, image }, index) => {
    const process = processes[index];
    if (lacksObjects(process)) return false;
    if (name.includes(UNNAMED)) return process.image === image;
    return !hasPlaceholders[index]
      || items.some((own, other) => own.has(name) && processes[other].image === process.image);
  };
  const subjects = new Map(items.flatMap((own, index) => [...own.keys()].map((name) => {
    const image = name.includes(UNNAMED) ? processes[index].image : null;
    return [`${image} ${name}`, { name, image }];
  })));
  // Objects that only some processes changed come first, and then the largest differences.
  const rows = [...subjects.values()].map(({ name, image }) => {
    const measured = items.filter((_, index) => isKnown({ name, image }, index));
    const counts = measured.map((own) => own.get(name)?.count ?? 0);
    const isInAll = kind === "objects" && !counts.includes(0);
    const variants = distinct(measured.map((own) => own.get(name)?.words)).length;
    return { name, image, isInAll, variants, spread: Math.max(...counts) - Math.min(...counts) };
  }).sort((a, b) => a.isInAll - b.isInAll || b.spread - a.spread || b.variants - a.variants);
  const columns = [
    { title: COMPARED_TITLES[kind], isText: true, value: ({ name }) => name },
    ...processes.map((process, index) => ({
      title: process.scope.label,
      class: kind === "objects" ? "number words" : "number",
      value: (row) => (isKnown(row, index) ? items[index].get(row.name)?.count ?? 0 : null),
      cell: (row) => {
        if (!isKnown(row, index)) return "n/a";
        const { name } = row;
        const item = items[index].get(name);
        if (item) return link(item.words, placeOf(process.scope, { mark: kind, name }));
        return kind === "objects" ? "unchanged" : "0";
      },
    })),
  ];
  showTable("comparison", columns, rows, processes.length ? "Nothing to compare." : "Tick the processes to compare.");
}
