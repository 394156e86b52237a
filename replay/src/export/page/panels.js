// The explanation, and the details of the selected event. Text only ever goes into text nodes.

/**
 * @param {string} tag
 * @param {string} className
 * @param {(string|Node)[]} children
 */
function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/**
 * A click on it selects the event.
 * @param {Happening} event
 */
function linkTo(event) {
  const link = make("button", "link", `#${event.id}`);
  link.dataset.event = `${event.id}`;
  return link;
}

function showExplanation() {
  const [headline, ...rest] = run.explanation.replace(/\n {7}(?=\S)/g, " ").split("\n");
  element("summary").textContent = rest.find((line) => line.startsWith("cause:")) ?? "";
  document.title = `${headline} - rdmasim`;
  element("headline").textContent = headline;
  for (const piece of run.explanation.split(/(#\d+)/)) {
    const event = piece.startsWith("#") && run.byId.get(Number(piece.slice(1)));
    element("explanation").append(event ? linkTo(event) : piece);
  }
  element("moments").append(...MOMENTS.map((name, index) => make("span", "", make("b", "moment", `${index + 1}`), name)));
}

/** @param {Happening} event */
function showDetails(event) {
  const MOST_LINKS = 12;
  /** @type {(title: string, body: Node[]) => Node[]} */
  const section = (title, body) => (body.length ? [make("h3", "", title), ...body] : []);
  /** @param {Happening[]} events */
  const list = (events) => events.slice(0, MOST_LINKS).map(
    (other) => make("p", "", linkTo(other), ` ${other.lane.name} ${other.text}`));
  const moments = (event.request?.moments ?? []).map((moment, index) => make(
    "p", "", make("b", "moment", `${index + 1}`), `${MOMENTS[index]}: `,
    ...(moment ? [`${formatTime(moment.at)}, `, linkTo(moment)] : ["not in this run"])));
  element("details").replaceChildren(
    make("h2", "", `#${event.id} at ${formatTime(event.at)}`),
    make("p", "", event === run.failure ? event.text : `${event.lane.name} ${event.text}`),
    ...section("In the program", event.stack ? [make("pre", "", event.stack)] : []),
    ...section(event.request?.name ?? "", moments),
    ...section("Follows from", list(event.causes.flatMap((id) => run.byId.get(id) ?? []))),
    ...section("Leads to", list(run.events.filter((other) => other.causes.includes(event.id)))),
    ...section("To stop here", [make("pre", "", `rdmasim replay FILE --gdb --at ${event.id}`)]),
  );
}
