// Tables that sort and grow.

const ROWS_AT_A_TIME = 15;
const sorters = new Map();
const orderKey = (id) => `${id}-order`;

// Each column is {title, value(row)} and optionally cell(row), format(value), hint, subtitle, isText,
// and hasBar(row), which tells whether a row's figure is drawn against those of the others.
// A key stands for the title in the address.
// Rows keep their given order until a heading is chosen, which the view then keeps.
function showTable(id, columns, rows, emptyWords) {
  sorters.delete(id);
  if (rows.length === 0) {
    fill(id, note(emptyWords));
    return;
  }
  const sortKey = orderKey(id);
  let sorted = rows;
  let shown = ROWS_AT_A_TIME;
  const body = element("tbody");
  const more = element("button", { class: "more", onclick: () => draw(shown * 4) });
  const peaks = columns.map((column) => (
    column.hasBar && rows.filter(column.hasBar).reduce((peak, row) => Math.max(peak, column.value(row)), 1)
  ));

  const cellClass = (column) => column.class ?? (column.isText ? "name" : "number");

  function cell(row, column, index) {
    const value = column.value(row);
    const format = column.format ?? (column.isText ? String : formatCount);
    const node = element("td", { class: cellClass(column), "data-title": column.title },
      column.cell ? column.cell(row) : format(value));
    node.classList.toggle("zero", value === 0);
    if (column.hasBar?.(row)) {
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

  function sort() {
    const [order, ...words] = (view[sortKey] ?? "").split(" ");
    const column = columns.find(({ key, title }) => (key ?? title) === words.join(" "));
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    if (column) {
      headings[columns.indexOf(column)].setAttribute("aria-sort", order);
      const sign = order === "ascending" ? 1 : -1;
      sorted = [...rows].sort((a, b) => {
        const [left, right] = [column.value(a), column.value(b)];
        return sign * ((left > right) - (left < right));
      });
    } else {
      sorted = rows;
    }
    draw(shown);
  }

  const headings = columns.map((column) => {
    const orders = column.isText ? ["ascending", "descending"] : ["descending", "ascending"];
    const [first, second] = orders.map((order) => `${order} ${column.key ?? column.title}`);
    const onclick = () => amend({ [sortKey]: view[sortKey] === first ? second : first });
    return element("th", { scope: "col", class: cellClass(column) },
      element("button", { title: column.hint, onclick }, column.title), column.subtitle ? element("small", {}, column.subtitle) : null);
  });
  sort();
  const table = element("table", {}, element("thead", {}, element("tr", {}, headings)), body);
  fill(id, element("div", { class: "scrolls" }, table), more);
  sorters.set(id, sort);
}

// Sorting leaves the table in place, and so keeps the focus and how many rows are shown.
function drawTableOn(keys, id, draw) {
  drawOn(keys, draw);
  drawOn([orderKey(id)], () => sorters.get(id)?.());
}
