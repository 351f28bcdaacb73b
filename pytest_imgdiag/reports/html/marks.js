// Finds what a name stands for in some processes, so that it can be listed and marked on the map.

function withChanges(processes, isWanted) {
  return entriesOf(processes).flatMap((entry) => {
    const changes = entry.changes.filter((change) => isWanted(change, entry));
    return changes.length ? [{ ...entry, changes }] : [];
  });
}

function searchIn(processes, search) {
  const matches = matcher(search);
  const frames = (stack) => stack?.frames.map(({ name }) => name).join(" ") ?? "";
  const entries = withChanges(processes, ({ holder, field, cause, stack }, { title }) => (
    matches(`${title} ${holder} ${field} ${cause} ${frames(stack)}`)
  ));
  const explained = new Set(entries.map(({ process, page }) => `${process.key} ${page}`));
  const pages = pagesOf(processes)
    .filter(({ process, page }) => !explained.has(`${process.key} ${page}`))
    .map((page) => ({ ...page, suspects: page.suspects.filter(({ title }) => matches(title)) }))
    .filter(({ suspects, firstWrite, stack }) => (
      suspects.length || (firstWrite && matches(`${firstWrite} ${frames(stack)}`))
    ));
  const tables = tablesOf(processes).filter(({ section, cause }) => matches(`${section} ${cause}`));
  return { entries, pages, tables };
}

// A verdict's pages and objects come worst first, and keep that order.
function culpritIn(processes, name) {
  const culprit = data.culprits.find((each) => each.name === name && processes.some(({ key }) => key === each.process));
  if (!culprit) return {};
  const own = processes.filter(({ key }) => key === culprit.process);
  const rowsByPage = groupBy(pagesOf(own), ({ page }) => page);
  const [pages, fields] = [new Set(culprit.pages), new Set(culprit.fields)];
  const entries = withChanges(own, ({ field }, { page }) => fields.has(field) && pages.has(page));
  const entriesByAddress = groupBy(entries, ({ address }) => address);
  return {
    title: culprit.name,
    pages: culprit.pages.flatMap((page) => rowsByPage.get(page) ?? []),
    entries: culprit.addresses.flatMap((address) => entriesByAddress.get(address) ?? []),
  };
}

const FINDERS = new Map(Object.entries({
  holders: (processes, name) => ({ entries: withChanges(processes, ({ holder }) => holder === name) }),
  fields: (processes, name) => ({ entries: withChanges(processes, ({ field }) => field === name) }),
  classes: (processes, name) => ({
    entries: entriesOf(processes).filter(({ className }) => className === name),
  }),
  causes: (processes, name) => ({
    entries: withChanges(processes, ({ cause }) => cause === name),
    tables: tablesOf(processes).filter(({ cause }) => cause === name),
  }),
  callers: (processes, name) => ({
    pages: pagesOf(processes).filter(({ stack }) => stack?.caller === name),
  }),
  objects: (processes, name) => ({ entries: entriesOf(processes).filter(({ title }) => title === name) }),
  search: (processes, search) => ({ title: `“${search}”`, ...searchIn(processes, search) }),
  culprit: culpritIn,
  pages: (processes, name) => ({ pages: pagesOf(processes).filter(({ state }) => state === PAGE_GROUPS.get(name)) }),
}));

const markOf = (kind, name) => ({ mark: PAGE_GROUPS.has(name) ? "pages" : kind, name });

// Of the pages of the first thing found, the one that shows it best: a page that it was the first
// to write, or else one that holds nothing else.
function clearestPlace({ entries, places }) {
  const own = entries.filter(({ title }) => title === entries[0].title);
  const isAlone = ({ process, page, address }) => (
    entriesOf([process]).every((other) => other.page !== page || other.address === address)
  );
  return own.find(({ changes }) => changes.some(({ stack }) => stack)) ?? own.find(isAlone) ?? own[0] ?? places[0];
}

function find(processes, { mark, name = "" }) {
  const found = { title: name, entries: [], pages: [], tables: [], ...FINDERS.get(mark)?.(processes, name) };
  return { ...found, places: [...found.pages, ...found.entries, ...found.tables] };
}
