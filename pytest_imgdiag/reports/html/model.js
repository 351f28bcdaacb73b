// Unpacks the rows that data.py wrote. A scope is what the page shows: one process, or a
// target's processes together.

const data = JSON.parse(document.getElementById("data").textContent);
const text = (index) => (index === null ? null : data.strings[index]);

// The gravest first. A page with none of the others is clean only where dirty pages were measured.
const STATES = {
  dirty: "dirty",
  false_dirty: "false dirty",
  differing: "differing",
  private_dirty: "private dirty",
  uncertain: "uncertain",
  unchanged: "unchanged",
  clean: "clean",
};
// The pages that cost memory and hold no change, so that no name of a ranking stands for them.
const PAGE_GROUPS = new Map([
  ["<false-dirty pages>", "false_dirty"],
  ["<private dirty pages with no change>", "private_dirty"],
]);

function readRanking(rows) {
  return rows.map(([name, owned, sole, touched, objects, extra, jar = null]) => (
    { name: text(name), owned, sole, touched, objects, extra, jar: text(jar) }
  ));
}

function readStack(index) {
  if (index === null) return null;
  const [line, caller, ...frames] = data.stacks[index];
  return {
    line: text(line),
    caller: text(caller),
    frames: frames.map(([name, isJava]) => ({ name: text(name), isJava })),
  };
}

function readPage([page, state, facts, suspects, firstWrite, thread, stack]) {
  return {
    page,
    state: text(state),
    facts: text(facts),
    suspects: suspects.map(([title, reason]) => ({ title: text(title), reason: text(reason) })),
    firstWrite: text(firstWrite),
    thread: text(thread),
    stack: readStack(stack),
  };
}

function readChange([stack, ...words]) {
  const [holder, field, cause, declaration, before, after, remarks] = words.map(text);
  return { holder, field, cause, declaration, before, after, remarks, stack: readStack(stack) };
}

// An object or method, with its changes on one page.
function readEntry([page, address, title, className, changes, omitted]) {
  return {
    page,
    address,
    title: text(title),
    className: text(className),
    changes: changes.map(readChange),
    omitted,
  };
}

function readTable([page, section, cause, bytes]) {
  return { page, section: text(section), cause: text(cause), bytes };
}

function readRun([component, section, first, count]) {
  return { component: text(component), section: text(section), first, count };
}

function readResidents(image, page) {
  return (image.residents[page] ?? []).map(([name, count]) => ({ name: text(name), count }));
}

// A device has too many rows to unpack before they are asked for. Each comes with its process.
function unpacked(key, read) {
  const cache = new Map();
  return (processes) => processes.flatMap((process) => {
    if (!cache.has(process)) cache.set(process, process[key].map((row) => ({ process, ...read(row) })));
    return cache.get(process);
  });
}

const pagesOf = unpacked("pages", readPage);
const entriesOf = unpacked("entries", readEntry);
const tablesOf = unpacked("tables", readTable);

function candidatesFor({ process, holder, field }) {
  const row = process.candidates.find((names) => text(names[0]) === holder && text(names[1]) === field);
  return row?.slice(2).map(text) ?? [];
}

// Rows like those of a ranking, for the groups that have pages in these processes.
function pageGroupsOf(processes) {
  return [...PAGE_GROUPS].flatMap(([name, state]) => {
    const pages = pagesOf(processes).filter((page) => page.state === state);
    const extra = processes.length > 1 ? new Set(pages.map(({ process }) => process)).size : 0;
    return pages.length ? [{ name, sole: pages.length, touched: pages.length, objects: 0, extra }] : [];
  });
}

const lacksDirtyPages = (process) => process.totals.dirty_pages === null;
const lacksObjects = (process) => process.totals.dirty_objects === null;

function processScope(target, process, label) {
  const { key, description } = process;
  const isZygote = target.zygotes.includes(process);
  process.scope = { key, target, label, processes: [process], source: process, description, isZygote };
  return process.scope;
}

function scopesOf(target) {
  const prefix = data.targets.length > 1 ? `${target.label}: ` : "";
  const scopes = [...target.processes, ...target.zygotes].flatMap((process) => {
    const role = target.zygotes.includes(process) ? "zygote " : "";
    const label = `${prefix}${role}${process.name} (pid ${process.pid})`;
    const apps = process.appImages.map((app) => processScope(target, app, `${label}, ${app.name}`));
    return [processScope(target, process, label), ...apps];
  });
  if (target.processes.length > 1) {
    scopes.unshift({
      key: target.key,
      target,
      label: `${prefix}All ${target.processes.length} processes`,
      processes: target.processes,
      source: target,
      description: "Every process pays for its own copy of a page, so these figures are sums.",
      isDeviceWide: true,
    });
  }
  return scopes;
}

const scopes = data.targets.flatMap(scopesOf);
const allProcesses = data.targets.flatMap((target) => [...target.processes, ...target.zygotes]);
