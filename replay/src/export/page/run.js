// The recorded run, unpacked from what data.rs wrote.

/**
 * @typedef {"call"|"work"|"packet"|"socket"|"wait"|"output"|"fault"|"error"} Kind
 *
 * @typedef {object} Lane
 * @property {"cpu"|"kernel"|"nic"|"link"|"requests"} kind
 * @property {number} host
 * @property {?number} peer The other end of a link.
 * @property {string} title Under its host's name.
 * @property {string} name Before a sentence.
 *
 * @typedef {object} Happening One event of the journal.
 * @property {number} id
 * @property {number} at In nanoseconds.
 * @property {Lane} lane
 * @property {Kind} kind
 * @property {string} name
 * @property {string} text
 * @property {string} stack
 * @property {number[]} causes
 * @property {?Work} request
 * @property {?number} sent For an arrival or a loss, the event that sent the packet.
 * @property {?Lane} link And the link that it took.
 * @property {number} moment From 1 to 5 if it is one of its request's, and otherwise 0.
 *
 * @typedef {object} Work A work request.
 * @property {string} name
 * @property {boolean} isSend
 * @property {boolean} carriesData Whether it puts bytes in its target's memory.
 * @property {(Happening|undefined)[]} moments
 */

const MOMENTS = ["posted", "source read", "accepted", "completed", "placed"];

/** @type {Kind[]} */
const KINDS = ["call", "work", "packet", "socket", "wait", "output", "fault", "error"];

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

const run = unpack(JSON.parse(element("data").textContent ?? ""));

/** @param {any} data */
function unpack(data) {
  /** @type {Work[]} */
  const requests = data.requests.map((/** @type {any[]} */ [name, isSend, carriesData]) => (
    { name: data.texts[name], isSend, carriesData, moments: [] }));
  /** @type {Happening[]} */
  const events = data.events.map(
    (/** @type {any[]} */ [id, at, lane, kind, name, text, stack, causes, request, sent, link]) => ({
      id, at, kind, causes, sent,
      lane: data.lanes[lane],
      name: data.texts[name],
      text: data.texts[text],
      stack: data.texts[stack],
      request: requests[request] ?? null,
      link: data.lanes[link] ?? null,
      moment: 0,
    }));
  events.sort((a, b) => a.at - b.at || a.id - b.id);
  const byId = new Map(events.map((event) => [event.id, event]));
  requests.forEach((request, number) => {
    request.moments = data.requests[number][3].map((/** @type {number} */ id) => byId.get(id));
    request.moments.forEach((event, index) => {
      if (event?.request === request) event.moment = index + 1;
    });
  });
  const failure = byId.get(data.story.at(-1)) ?? events[events.length - 1];
  /** @type {Set<Happening>} */
  const story = new Set(data.story.flatMap((/** @type {number} */ id) => byId.get(id) ?? []));
  return {
    events, byId, requests, story, failure,
    cause: byId.get(data.cause) ?? failure,
    /** @type {Lane[]} */ lanes: data.lanes,
    /** @type {string[]} */ hosts: data.hosts,
    /** @type {string} */ explanation: data.explanation,
  };
}

/**
 * The story's events, with the steps of their work requests and both ends of their packets. Of a
 * step that is taken again and again, the first two times and the last are enough.
 */
function aroundTheStory() {
  const near = new Set(run.story);
  /** @type {Map<Work, Map<string, Happening[]>>} */
  const steps = new Map([...run.story].flatMap(({ request }) => (request ? [[request, new Map()]] : [])));
  for (const event of run.events) {
    const taken = event.request && steps.get(event.request);
    const step = `${event.lane.name} ${event.name} ${!event.sent}`;
    taken?.set(step, [...(taken.get(step) ?? []).slice(0, 2), event]);
  }
  steps.forEach((taken) => [...taken.values()].flat().forEach((event) => near.add(event)));
  for (const event of run.events) {
    const sent = run.byId.get(event.sent ?? 0);
    if (sent && (near.has(sent) || near.has(event))) near.add(sent).add(event);
  }
  return near;
}

/**
 * @param {number} nanos
 * @param {number} [decimals] Otherwise it is exact.
 */
function formatTime(nanos, decimals) {
  const [size, unit] = nanos < 1e6 ? [1e3, "µs"] : nanos < 1e9 ? [1e6, "ms"] : [1e9, "s"];
  return `${(nanos / size).toFixed(decimals ?? Math.log10(size))} ${unit}`;
}
