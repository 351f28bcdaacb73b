// What is shown is all in the address, so that a view can be sent, reloaded and gone back to.
// A control only changes the view, and the page is then drawn from that.

const viewAt = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

function addressOf(someView) {
  return `#${new URLSearchParams(Object.entries(someView).filter(([, value]) => value !== undefined))}`;
}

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

// A step to which Back returns.
function go(changes) {
  view = { ...view, ...changes };
  if (addressOf(view) !== location.hash) history.pushState(null, "", addressOf(view));
  drawView();
}

// A change too small to be a step, such as a typed letter.
function amend(changes) {
  view = { ...view, ...changes };
  history.replaceState(null, "", addressOf(view));
  drawView();
}

function followAddress() {
  view = viewAt(location.hash || data.start);
  drawView();
}

const currentScope = () => scopes.find(({ key }) => key === view.process) ?? scopes[0];

// What is marked and chosen on the map means nothing in another process.
const NO_PLACE = { mark: undefined, name: undefined, image: undefined, page: undefined };
const placeOf = (scope, place = {}) => ({ ...NO_PLACE, process: scope.key, ...place });
