// What is on the chosen page. What is marked comes first.

function showPage(scope, { page, where, state, pageRows, image, processes }, { entries: markedEntries }) {
  const onPage = (rows) => rows.filter((row) => row.page === page && row.process.image === processes[0].image);
  const entries = onPage(entriesOf(processes));
  const suspects = pageRows.flatMap(({ process, suspects: own }) => own.map((each) => ({ process, ...each })));
  const traced = pageRows.filter(({ firstWrite }) => firstWrite);
  fill("page",
    element("h3", {}, `page ${page} `, tag(where)),
    note(scope.label),
    scope.isDeviceWide ? statesLine(state, pageRows, processes) : stateLine(state, pageRows[0]?.facts),
    state === "unchanged" && note("No byte differs, but whether the page is dirty could not be measured."),
    listing("First write", groupsOf(traced, ({ firstWrite }) => firstWrite), (same) => (
      [same[0].firstWrite, " ", threadsTag(same), " ", whose(scope, same), ...stackViews(same.map(({ stack }) => stack))]
    )),
    traced.length > 0 && entries.length > 0 && element("h4", {}, "Changes"),
    entries.length > 0 && entryList(scope, entries, { marked: onPage(markedEntries) }),
    pageRows.length > 0 && processes.some(lacksObjects) && note("Its objects could not be measured."),
    listing("Changes outside objects", groupsOf(onPage(tablesOf(processes)), describeTable), (same) => (
      [describeTable(same[0]), " ", whose(scope, same)]
    )),
    listing("Likeliest to have been locked or rewritten", groupsOf(suspects, ({ title }) => title), ([suspect]) => (
      [suspect.title, " ", tag(suspect.reason)]
    )),
    scope.isDeviceWide && listing("Processes", pageRows, ({ process, state: own }) => (
      [link(process.scope.label, placeOf(process.scope, { page })), " ", tag(STATES[own])]
    )),
    listing("All objects on this page, by class", readResidents(image, page), ({ name, count }) => (
      `${formatCount(count)} × ${name}`
    )));
  byId("page").scrollTop = 0;
}

const describeTable = ({ section, cause, bytes }) => `${section}: ${counted(bytes, "byte")} (${cause})`;

function threadsTag(pageRows) {
  const threads = distinct(pageRows.map(({ thread }) => thread).filter(Boolean));
  return threads.length > 0 && tag(`on the ${threads.length > 1 ? "threads" : "thread"} ${threads.join(", ")}`);
}

function stateLine(state, facts) {
  return element("p", {}, element("span", { class: `state ${state}` }, STATES[state]), Boolean(facts) && ` · ${facts}`);
}

function statesLine(worst, pageRows, processes) {
  const all = counted(processes.length, "process", "processes");
  if (pageRows.length === 0) return stateLine(worst, `in ${processes.length} of ${all}`);
  return element("div", {}, [...groupBy(pageRows, ({ state }) => state)].map(([state, same]) => (
    stateLine(state, `in ${same.length} of ${all}`)
  )));
}
