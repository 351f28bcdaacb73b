// What is shown is all in the address, so that a view can be sent, reloaded and gone back to.
// A control only changes the view, and the page is then drawn from that.

const viewAt = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

function addressOf(someView) {
  return `#${new URLSearchParams(Object.entries(someView).filter(([, value]) => value !== undefined))}`;
}

// The state of each entry of the browser's history that the page has shown.
const VISITED = "visited";

let view = {};
const parts = [];

// Has a part of the page drawn whenever one of these keys of the view has changed.
function drawOn(keys, draw) {
  parts.push({ keys, draw, drawn: null });
}

function drawView() {
  for (const part of parts) {
    const values = JSON.stringify(part.keys.map((key) => view[key]));
    if (values !== part.drawn) part.draw();
    part.drawn = values;
  }
}

// What changed last goes to the end of the address, which tells where a link to it should land.
function update(changes) {
  view = { ...Object.fromEntries(Object.entries(view).filter(([key]) => !(key in changes))), ...changes };
}

// A step to which Back returns.
function go(changes) {
  update(changes);
  if (addressOf(view) !== location.hash) history.pushState(VISITED, "", addressOf(view));
  drawView();
}

// A change too small to be a step, such as a typed letter.
function amend(changes) {
  update(changes);
  history.replaceState(VISITED, "", addressOf(view));
  drawView();
}

function followAddress() {
  view = viewAt(location.hash || data.start);
  drawView();
}

const currentScope = () => scopes.find(({ key }) => key === view.process) ?? scopes[0];

// A link may come from the report of another run, which had other processes.
function missingNote(keys, consequence) {
  const missing = keys.filter((key) => key && !scopes.some((scope) => scope.key === key));
  return missing.length > 0 && element("p", { class: "missing", role: "alert" },
    `The link names ${missing.map((key) => `“${key}”`).join(" and ")}, which this report does not have. ${consequence}`);
}

// What is marked and chosen on the map means nothing in another process.
const NO_PLACE = { process: undefined, mark: undefined, name: undefined, image: undefined, page: undefined };
const placeOf = (scope, place = {}) => ({ ...NO_PLACE, process: scope.key, ...place });
