// Building blocks. Text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function element(tagName, attributes = {}, ...children) {
  const node = document.createElement(tagName);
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
const tag = (words) => element("span", { class: "tag" }, words);
const link = (words, place) => element("a", { href: addressOf(place) }, words);
const distinct = (items) => [...new Set(items)];

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const groupsOf = (items, keyOf) => [...groupBy(items, keyOf).values()];

function fill(id, ...children) {
  byId(id).replaceChildren(...children.filter(Boolean));
}

// Whether a name has every word of a search.
function matcher(search = "") {
  const words = search.toLowerCase().split(/\s+/);
  return (name) => words.every((word) => name.toLowerCase().includes(word));
}

// Its content is made only once it is opened.
function folded(summary, content, attributes = {}) {
  const details = element("details", attributes, element("summary", {}, summary));
  details.ontoggle = () => {
    details.ontoggle = null;
    details.append(content());
  };
  return details;
}

const MAX_LISTED = 12;

function listing(title, items, describe) {
  if (items.length === 0) return false;
  const list = (some) => (
    element("ul", { class: "plain" }, some.map((item) => element("li", {}, describe(item))))
  );
  const rest = items.slice(MAX_LISTED);
  return element("div", {}, element("h4", {}, title), list(items.slice(0, MAX_LISTED)),
    rest.length > 0 && folded(`${formatCount(rest.length)} more`, () => list(rest), { class: "rest" }));
}
