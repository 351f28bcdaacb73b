// Building blocks. Text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null && child !== false));
  return node;
}

const numbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 });
const formatCount = (count) => (count === null ? "n/a" : numbers.format(count));

function formatBytes(size) {
  const [unit, scale] = [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]]
    .find(([, least]) => size >= least) ?? ["B", 1];
  return size === null ? "n/a" : `${numbers.format(size / scale)} ${unit}`;
}

const counted = (count, noun, plural = `${noun}s`) => (
  `${formatCount(count)} ${count === 1 ? noun : plural}`
);
const note = (words) => element("p", { class: "note" }, words);
const link = (words, onclick) => element("button", { class: "link", onclick }, words);

const ROWS_AT_A_TIME = 15;

// Each column is {title, value(row)} and optionally cell(row), format(value), hint, isText, bar.
// Rows keep their given order until a heading is chosen.
function sortableTable(columns, rows, emptyWords) {
  if (rows.length === 0) return note(emptyWords);
  let sorted = rows;
  let shown = ROWS_AT_A_TIME;
  const body = element("tbody");
  const more = element("button", { class: "more", onclick: () => draw(shown * 4) });
  const peaks = columns.map((column) => (
    column.bar && rows.reduce((peak, row) => Math.max(peak, column.value(row)), 1)
  ));

  function cell(row, column, index) {
    const value = column.value(row);
    const format = column.format ?? (column.isText ? String : formatCount);
    const node = element("td", { class: column.isText ? "name" : "number" },
      column.cell ? column.cell(row) : format(value));
    node.classList.toggle("zero", value === 0);
    if (column.bar) {
      node.classList.add("bar");
      node.style.setProperty("--share", value / peaks[index]);
    }
    return node;
  }

  function draw(count) {
    shown = count;
    body.replaceChildren(...sorted.slice(0, shown).map((row) => (
      element("tr", {}, columns.map((column, index) => cell(row, column, index)))
    )));
    more.hidden = rows.length <= shown;
    more.textContent = `Show more (${formatCount(shown)} of ${formatCount(rows.length)})`;
  }

  function sortBy(column, heading) {
    const [first, second] = column.isText ? ["ascending", "descending"] : ["descending", "ascending"];
    const order = heading.getAttribute("aria-sort") === first ? second : first;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    sorted = [...rows].sort((a, b) => {
      const [left, right] = [column.value(a), column.value(b)];
      return sign * ((left > right) - (left < right));
    });
    draw(shown);
  }

  const headings = columns.map((column) => {
    const heading = element("th", { scope: "col", class: column.isText ? "name" : "number" });
    const onclick = () => sortBy(column, heading);
    heading.append(element("button", { title: column.hint, onclick }, column.title));
    return heading;
  });
  draw(shown);
  const table = element("table", {}, element("thead", {}, element("tr", {}, headings)), body);
  return element("div", {}, element("div", { class: "scrolls" }, table), more);
}

const MAX_ENTRIES = 100;

function changeLine({ declaration, before, after, remarks }) {
  return element("li", {},
    element("span", { class: "declaration" }, declaration), " ",
    element("span", { class: "values" }, element("del", {}, before), " → ", element("ins", {}, after)),
    " ", element("span", { class: "tag" }, remarks));
}

// Objects and methods with their changes. One that several processes changed is listed once.
function entryList(entries) {
  const groups = new Map();
  for (const entry of entries) {
    const key = `${entry.page} ${entry.title}`;
    if (!groups.has(key)) groups.set(key, { ...entry, changes: new Map(), sharers: 0 });
    const group = groups.get(key);
    group.sharers += 1;
    entry.changes.forEach((change) => group.changes.set(change.declaration, change));
  }
  const ranked = [...groups.values()].sort((a, b) => b.sharers - a.sharers);
  const items = ranked.slice(0, MAX_ENTRIES).map(({ title, changes, omitted, sharers }) => (
    element("li", {},
      element("span", { class: "title" }, title), " ",
      sharers > 1 && element("span", { class: "tag" }, `in ${sharers} processes, with sample values`),
      element("ul", { class: "changes" }, [...changes.values()].map(changeLine),
        omitted > 0 && element("li", {}, `and ${counted(omitted, "more element")}`)))
  ));
  return element("ul", { class: "entries" }, items,
    ranked.length > MAX_ENTRIES && element("li", {}, `and ${ranked.length - MAX_ENTRIES} more`));
}
