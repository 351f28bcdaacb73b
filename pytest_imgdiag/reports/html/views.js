// The totals, the ranked tables and the comparison of processes, for the chosen scope.

const COMPARED_AT_FIRST = 4;
const KINDS = {
  fields: { title: "Field", matches: (name) => (entry, change) => change.field === name },
  classes: { title: "Class", matches: (name) => (entry) => entry.className === name },
  causes: { title: "Cause", matches: (name) => (entry, change) => change.cause === name },
};
const TOTALS = [
  { title: "Dirty pages", metric: "dirty_pages", size: "dirty_bytes" },
  { title: "False dirty", metric: "false_dirty_pages" },
  { title: "Private dirty", metric: "private_dirty_pages", size: "private_dirty_bytes" },
  { title: "Differing pages", metric: "differing_pages", size: "differing_bytes" },
  { title: "Dirty objects", metric: "dirty_objects", size: "dirty_object_bytes" },
  { title: "Dirty methods", metric: "dirty_methods" },
];

const allProcesses = data.targets.flatMap((target) => target.processes);
const compared = new Set(allProcesses.slice(0, COMPARED_AT_FIRST));
let currentScope = null;

const chosenKind = (group) => document.querySelector(`[name=${group}]:checked`).value;

function searched(rows, boxId, nameOf) {
  const words = byId(boxId).value.toLowerCase().split(/\s+/);
  return rows.filter((row) => words.every((word) => nameOf(row).toLowerCase().includes(word)));
}

function showScope(scope) {
  currentScope = scope;
  byId("scope").selectedIndex = scopes.indexOf(scope);
  byId("scope-description").textContent = scope.description;
  showTotals(scope.source.totals);
  showPageMap(scope);
  showRanking();
}

function showTotals(totals) {
  byId("totals").replaceChildren(...TOTALS.map(({ title, metric, size }) => (
    element("div", {}, element("dt", {}, title), element("dd", {}, formatCount(totals[metric]),
      Boolean(totals[size]) && element("small", {}, formatBytes(totals[size]))))
  )));
}

// A name that opens to the objects behind it. They are looked up only then.
function culprit(scope, kind, { name, owned }) {
  const summary = element("summary", {}, name, " ",
    Boolean(owned) && element("span", { class: "tag" }, "runtime-owned"));
  const details = element("details", {}, summary);
  details.ontoggle = () => {
    const matches = KINDS[kind].matches(name);
    const entries = scope.processes.flatMap((process) => process.entries.map(readEntry))
      .map((entry) => ({ ...entry, changes: entry.changes.filter((each) => matches(entry, each)) }))
      .filter((entry) => entry.changes.length);
    details.append(entries.length ? entryList(entries) : note("Not in any listed object or method."));
    details.ontoggle = null;
  };
  return details;
}

function showRanking() {
  const scope = currentScope;
  const kind = chosenKind("kind");
  const inBytes = (pages) => formatBytes(pages * scope.target.pageSize);
  const format = scope.isDeviceWide ? inBytes : formatCount;
  const unit = scope.isDeviceWide ? "memory" : "pages";
  const columns = [
    { title: KINDS[kind].title, isText: true, value: (row) => row.name,
      cell: (row) => culprit(scope, kind, row) },
    { title: `Sole ${unit}`, value: (row) => row.sole, format, bar: true,
      hint: "Pages that hold no other change, which a fix could give back" },
    { title: `Touched ${unit}`, value: (row) => row.touched, format, bar: true,
      hint: "Pages that hold its changes" },
    { title: "Objects", value: (row) => row.objects },
    { title: scope.isDeviceWide ? "Processes" : "Bytes", value: (row) => row.extra },
  ];
  const rows = searched(readRanking(scope.source[kind]), "search", (row) => row.name);
  byId("ranking").replaceChildren(sortableTable(columns, rows, `No dirty ${kind} to show.`));
}

function processCell(process) {
  const box = element("input", { type: "checkbox", "aria-label": `Compare ${process.scope.label}` });
  box.checked = compared.has(process);
  box.onchange = () => {
    if (box.checked) compared.add(process);
    else compared.delete(process);
    showComparison();
  };
  return [box, " ", link(process.scope.label, () => openScope(process.scope))];
}

function showProcesses() {
  const columns = [
    { title: "Process", isText: true, value: (process) => process.scope.label, cell: processCell },
    ...TOTALS.map(({ title, metric }, index) => (
      { title, value: (process) => process.totals[metric], bar: index === 0 }
    )),
  ];
  const rows = searched(allProcesses, "process-search", (process) => process.scope.label);
  byId("process-table").replaceChildren(sortableTable(columns, rows, "No process matches."));
}

function showComparison() {
  const kind = chosenKind("compared-kind");
  const processes = [...compared];
  const counts = new Map();
  processes.forEach((process, index) => {
    for (const { name, objects, touched } of readRanking(process[kind])) {
      if (!counts.has(name)) counts.set(name, processes.map(() => 0));
      counts.get(name)[index] = kind === "causes" ? touched : objects;
    }
  });
  const spread = (values) => Math.max(...values) - Math.min(...values);
  const rows = [...counts].sort((a, b) => spread(b[1]) - spread(a[1]));
  const columns = [
    { title: `${KINDS[kind].title} (${kind === "causes" ? "touched pages" : "dirty objects"})`,
      isText: true, value: ([name]) => name },
    ...processes.map((process, index) => (
      { title: process.scope.label, value: ([, values]) => values[index] }
    )),
  ];
  byId("comparison").replaceChildren(sortableTable(columns, rows, "Tick the processes to compare."));
}

function openScope(scope) {
  showScope(scope);
  byId("explore").scrollIntoView();
  byId("scope").focus({ preventScroll: true });
}

// The scope of the process that a button in a verdict stands for.
function scopeOfButton({ dataset }) {
  const processes = data.targets[dataset.target][dataset.among];
  return processes.find(({ pid }) => pid === Number(dataset.pid)).scope;
}

function start() {
  byId("scope").append(...scopes.map((scope) => element("option", {}, scope.label)));
  byId("scope").onchange = (event) => showScope(scopes[event.target.selectedIndex]);
  byId("ranking-controls").oninput = showRanking;
  byId("process-search").oninput = showProcesses;
  byId("comparison-controls").oninput = showComparison;
  const offenders = document.querySelectorAll("button[data-pid]");
  offenders.forEach((button) => { button.onclick = () => openScope(scopeOfButton(button)); });
  byId("explore").hidden = false;
  showScope(offenders.length ? scopeOfButton(offenders[0]) : scopes[0]);
  if (allProcesses.length > 1) {
    byId("processes").hidden = false;
    showProcesses();
    showComparison();
  }
}

if (scopes.length) start();
