// Lists objects and methods with their changes, and the stacks that wrote them.

const MAX_ENTRIES = 100;
const FOUND_AT_FIRST = 6;

// The Java frames in a line, which opens to every frame.
function stackView({ line, frames }) {
  const list = () => element("ol", {}, frames.map(({ name, isJava }) => (
    element("li", { class: isJava ? undefined : "native" }, name)
  )));
  return folded(line, list, { class: "stack" });
}

const stackViews = (stacks) => (
  groupsOf(stacks.filter(Boolean), ({ line }) => line).map(([stack]) => stackView(stack))
);

const processesOf = (rows) => distinct(rows.map(({ process }) => process));

// Which of a scope's processes some rows are from. For a scope of one that goes without saying.
function whose(scope, rows) {
  if (!scope.isDeviceWide) return false;
  const processes = processesOf(rows);
  return tag(processes.length > 1 ? `in ${processes.length} processes` : `in ${processes[0].scope.label}`);
}

function pageLink(scope, { process, page }, mark) {
  const hasSeveralImages = distinct(scope.processes.map(({ image }) => image)).length > 1;
  const image = hasSeveralImages ? process.image : undefined;
  const words = `page ${page}${hasSeveralImages ? ` of ${scope.target.images[image].label}` : ""}`;
  return link(words, placeOf(scope, { ...mark, image, page }));
}

// One field or element, as each of the processes changed it.
function changeLine(changes, processTag, isMarked) {
  const { declaration, before, after, remarks } = changes[0];
  const valuesDiffer = changes.some((change) => change.after !== after);
  const candidates = distinct(changes.filter(({ stack }) => !stack).flatMap(candidatesFor));
  return element("li", { class: isMarked ? "marked" : undefined },
    element("span", { class: "declaration" }, declaration), " ",
    element("span", { class: "values" }, element("del", {}, before), " → ", element("ins", {}, after)),
    " ", tag(valuesDiffer ? `${remarks}; one of several values` : remarks), " ", processTag,
    stackViews(changes.map(({ stack }) => stack)),
    candidates.map((line) => element("div", { class: "candidate" }, line)));
}

// An object that several processes changed is listed once. `describe` adds to its title. The
// `marked` entries and their changes come first, in their own order.
function entryList(scope, entries, { describe = () => false, marked = [], unfolded = MAX_ENTRIES }) {
  const titles = distinct(marked.map(({ title }) => title));
  const rank = ([{ title }]) => (titles.includes(title) ? titles.indexOf(title) : titles.length);
  const groups = groupsOf(entries, ({ process, page, title }) => `${process.image} ${page} ${title}`);
  const ranked = groups.sort((a, b) => rank(a) - rank(b) || b.length - a.length);
  const items = ranked.slice(0, MAX_ENTRIES).map((group) => {
    const changes = group.flatMap(({ process, changes: own }) => own.map((each) => ({ process, ...each })));
    const markedChanges = marked.filter(({ title }) => title === group[0].title).flatMap((entry) => entry.changes);
    const isMarked = ([{ declaration }]) => markedChanges.some((change) => change.declaration === declaration);
    const lines = groupsOf(changes, ({ declaration, remarks }) => `${declaration} ${remarks}`)
      .sort((a, b) => isMarked(b) - isMarked(a));
    // The processes stand by the title only if each of them made every change.
    const isAlike = lines.every((same) => processesOf(same).length === processesOf(group).length);
    const omitted = Math.max(...group.map((entry) => entry.omitted));
    return element("li", {},
      element("span", { class: "title" }, group[0].title), " ", describe(group), " ", isAlike && whose(scope, group),
      element("ul", { class: "changes" },
        lines.map((same) => changeLine(same, !isAlike && whose(scope, same), isMarked(same))),
        omitted > 0 && element("li", {}, `and ${counted(omitted, "more element")}`)));
  });
  const beyond = ranked.length > MAX_ENTRIES && element("li", {}, `and ${formatCount(ranked.length - MAX_ENTRIES)} more`);
  const rest = () => element("ul", { class: "entries" }, items.slice(unfolded), beyond);
  const more = `${formatCount(ranked.length - unfolded)} more`;
  return element("ul", { class: "entries" }, items.slice(0, unfolded),
    items.length > unfolded ? element("li", {}, folded(more, rest, { class: "rest" })) : beyond);
}

// What a mark found, each with a link to its page.
function foundList(scope, { entries, pages, tables }, mark) {
  const byPageAnd = (rows, words) => groupsOf(rows, (row) => `${row.process.image} ${row.page} ${words(row)}`);
  const pageWords = ({ firstWrite, suspects }) => (
    firstWrite ?? (suspects.length ? `suspects: ${suspects.map(({ title }) => title).join(", ")}` : "no suspect")
  );
  return element("div", {},
    entries.length > 0 && entryList(scope, entries,
      { describe: ([entry]) => pageLink(scope, entry, mark), unfolded: FOUND_AT_FIRST }),
    listing("Pages", byPageAnd(pages, pageWords), (same) => [
      pageLink(scope, same[0], mark), ", ", pageWords(same[0]), " ", whose(scope, same),
      ...stackViews(same.map(({ stack }) => stack)),
    ]),
    listing("Changes outside objects", byPageAnd(tables, ({ section }) => section), (same) => (
      [pageLink(scope, same[0], mark), `, ${same[0].section} `, whose(scope, same)]
    )));
}
