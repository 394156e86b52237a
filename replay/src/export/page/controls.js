// Filters, zooming and selection: everything that the reader does.

const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
const view = new View(canvas);
const nearStory = aroundTheStory();
/** Pixels for an event when the whole run is first shown. */
const OPENING_SCALE = 18;
let isFrameDue = false;

function redraw() {
  const [first, end] = view.range();
  const [shown, all] = [view.layout.events.length, run.events.length];
  element("status").textContent = `${end - first} in view, ${shown} of ${all} events`;
  if (isFrameDue) return;
  isFrameDue = true;
  requestAnimationFrame(() => {
    isFrameDue = false;
    new Frame(view).paint();
  });
}

/** Lays out the events that the controls let through, and keeps the selected one in sight. */
function applyFilters() {
  const kinds = new Set(KINDS.filter((kind) => element(`kind-${kind}`).checked));
  const host = element("host").value === "" ? null : Number(element("host").value);
  const words = element("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [isStory, isTrueTime] = [element("scope-story").checked, element("true-time").checked];
  /** @type {(event: Happening, word: string) => boolean} */
  const has = (event, word) => (/^#\d+$/.test(word) ? word === `#${event.id}`
    : [event.lane.name, event.name, event.text, event.stack].some((text) => text.toLowerCase().includes(word)));
  view.layout = layOut(run.events.filter((event) => kinds.has(event.kind)
    && (!isStory || nearStory.has(event))
    && (host === null || event.lane.host === host || event.lane.peer === host)
    && words.every((word) => has(event, word))), isTrueTime);
  view.fit();
  if (!isTrueTime && view.scale < OPENING_SCALE / 2) view.zoom(OPENING_SCALE / view.scale);
  view.reveal(view.selected);
  redraw();
}

/** @param {Happening|undefined} event */
function select(event) {
  if (!event) return;
  view.selected = event;
  showDetails(event);
  if (!view.layout.places.has(event)) {
    element(nearStory.has(event) ? "scope-story" : "scope-all").checked = true;
    element(`kind-${event.kind}`).checked = true;
    element("host").value = element("search").value = "";
    applyFilters();
  }
  view.reveal(event);
  redraw();
}

/** @param {number} steps */
function selectNeighbour(steps) {
  const { events } = view.layout;
  select(events[events.indexOf(view.selected) + steps]);
}

function addControls() {
  for (const kind of KINDS) {
    const box = Object.assign(document.createElement("input"), { type: "checkbox", id: `kind-${kind}`, checked: true });
    box.style.accentColor = COLOURS[kind];
    element("kinds").append(make("label", "", box, kind));
  }
  run.hosts.forEach((name, number) => element("host").append(new Option(name, `${number}`)));
  document.querySelector("nav")?.addEventListener("input", ({ target }) => {
    // What is looked for is seldom among the story's few events.
    if (target === element("search")) element("scope-all").checked = true;
    applyFilters();
  });
  /** @type {Record<string, () => void>} */
  const keys = {
    "+": () => view.zoom(2),
    "-": () => view.zoom(0.5),
    0: () => view.fit(),
    ArrowLeft: () => selectNeighbour(-1),
    ArrowRight: () => selectNeighbour(1),
    ArrowUp: () => view.move(0, LOWEST_ROW),
    ArrowDown: () => view.move(0, -LOWEST_ROW),
  };
  /** @param {string} key */
  const press = (key) => {
    keys[key]?.();
    redraw();
  };
  canvas.onkeydown = ({ key }) => press(key);
  for (const [id, key] of Object.entries({ "zoom-in": "+", "zoom-out": "-", fit: "0" })) {
    element(id).onclick = () => press(key);
  }
  document.querySelector("footer")?.addEventListener("click", ({ target }) => {
    select(run.byId.get(Number(/** @type {HTMLElement} */ (target).dataset.event)));
  });
}

function followPointer() {
  let dragged = 0;
  canvas.addEventListener("wheel", (wheel) => {
    wheel.preventDefault();
    if (wheel.offsetX < GUTTER) view.move(0, -wheel.deltaY);
    else if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) view.move(-wheel.deltaX, 0);
    else view.zoom(2 ** (-wheel.deltaY / 240), wheel.offsetX);
    redraw();
  }, { passive: false });
  canvas.onpointerdown = ({ pointerId }) => {
    dragged = 0;
    canvas.setPointerCapture(pointerId);
  };
  canvas.onpointermove = ({ buttons, movementX, movementY, offsetX, offsetY }) => {
    if (buttons) {
      dragged += Math.abs(movementX) + Math.abs(movementY);
      view.move(movementX, movementY);
      redraw();
    } else {
      const event = view.eventNear(offsetX, offsetY);
      canvas.title = event ? `#${event.id} ${event.text}` : "";
      canvas.style.cursor = event ? "pointer" : "";
    }
  };
  canvas.onclick = ({ offsetX, offsetY }) => dragged < 4 && select(view.eventNear(offsetX, offsetY));
}

showExplanation();
addControls();
followPointer();
view.measure();
applyFilters();
showDetails(view.selected);
new ResizeObserver(() => {
  const isFitted = view.scale === view.widestScale;
  view.measure();
  if (isFitted) view.fit();
  view.move(0, 0);
  redraw();
}).observe(canvas);
