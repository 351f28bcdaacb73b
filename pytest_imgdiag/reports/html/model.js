// Unpacks the rows that data.py wrote. A scope is what the page shows: one process, or a
// target's processes together.

const data = JSON.parse(document.getElementById("data").textContent);
const text = (index) => data.strings[index];

const STATES = {
  dirty: "dirty",
  false_dirty: "false dirty",
  differing: "differing",
  clean: "clean",
};

function readRanking(rows) {
  return rows.map(([name, owned, sole, touched, objects, extra]) => (
    { name: text(name), owned, sole, touched, objects, extra }
  ));
}

function readPage([page, state, facts, suspects]) {
  return {
    page,
    state: text(state),
    facts: text(facts),
    suspects: suspects.map(([title, reason]) => ({ title: text(title), reason: text(reason) })),
  };
}

function readEntry([page, title, className, changes, omitted]) {
  return {
    page,
    title: text(title),
    className: text(className),
    changes: changes.map((row) => {
      const [field, cause, declaration, before, after, remarks] = row.map(text);
      return { field, cause, declaration, before, after, remarks };
    }),
    omitted,
  };
}

function readTable([page, section, cause, bytes]) {
  return { page, section: text(section), cause: text(cause), bytes };
}

function readRun([component, section, first, count, offset]) {
  return { component: text(component), section: text(section), first, count, offset };
}

function readResidents(image, page) {
  return (image.residents[page] ?? []).map(([name, count]) => ({ name: text(name), count }));
}

const onPage = (rows, page) => rows.filter((row) => row[0] === page);

function processScope(target, process, label) {
  return { target, label, processes: [process], source: process, description: process.description };
}

function scopesOf(target) {
  const prefix = data.targets.length > 1 ? `${target.label}: ` : "";
  const scopes = [...target.processes, ...target.zygotes].flatMap((process) => {
    const role = target.zygotes.includes(process) ? "zygote " : "";
    const label = `${prefix}${role}${process.name} (pid ${process.pid})`;
    process.scope = processScope(target, process, label);
    const apps = process.appImages.map((app) => processScope(target, app, `${label}, ${app.name}`));
    return [process.scope, ...apps];
  });
  if (target.processes.length > 1) {
    scopes.unshift({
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
