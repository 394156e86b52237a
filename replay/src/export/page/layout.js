// Where the events that pass the filters go, before zooming.
//
// A run mixes nanoseconds with idle seconds, and many events share a time. So unless true time is
// asked for, each event gets a place of its own, and a pause counts by its logarithm.

/**
 * @typedef {object} Row
 * @property {Lane} lane
 * @property {number} weight Its share of the height.
 * @property {number} top In weights.
 * @property {number} tracks How many requests it has side by side.
 *
 * @typedef {object} Bar A work request from its first moment to its last.
 * @property {Work} request
 * @property {Row} row
 * @property {number} track
 * @property {number} start
 * @property {number} end
 *
 * @typedef {ReturnType<typeof layOut>} Layout
 */

const ROW_WEIGHTS = { cpu: 1, nic: 1, kernel: 0.7, link: 0.45, requests: 0.4 };
/** Above the first row, for its labels. */
const HEADROOM = 0.3;
const MOST_TRACKS = 4;
/** A pause is drawn as a cut from here on, in nanoseconds. */
const LONG_PAUSE = 100e3;

/**
 * @param {Happening[]} events In time order.
 * @param {boolean} isTrueTime
 */
function layOut(events, isTrueTime) {
  const xs = new Float64Array(events.length);
  for (let index = 1; index < events.length; index++) {
    const [before, event] = [events[index - 1], events[index]];
    const pause = event.at - before.at;
    const room = run.story.has(before) || run.story.has(event) ? 2.4 : 1;
    xs[index] = xs[index - 1] + (isTrueTime ? pause : room + Math.min(Math.log10(1 + pause) / 4, 1.5));
  }
  const places = new Map(events.map((event, index) => [event, xs[index]]));
  const length = xs[xs.length - 1] || 1;
  const rows = rowsFor(events);
  const bars = barsFor(events, places, rows, length);
  let height = HEADROOM;
  const used = rows.filter((row) => row.lane.kind !== "requests" || row.tracks > 0);
  for (const row of used) {
    row.weight = ROW_WEIGHTS[row.lane.kind] * Math.max(row.tracks, 1);
    row.top = height;
    height += row.weight;
  }
  const rowOf = new Map(used.map((row) => [row.lane, row]));
  return { events, xs, places, length, rows: used, rowOf, height, bars, isTrueTime };
}

/**
 * The lanes that are in use. Each host gets one more, for its requests, on the far side of its CPU.
 * @param {Happening[]} events
 * @returns {Row[]}
 */
function rowsFor(events) {
  const used = new Set(events.flatMap((event) => [event.lane, event.link]));
  return run.hosts.flatMap((_, host) => {
    const own = run.lanes.filter((lane) => lane.host === host);
    /** @type {Lane} */
    const requests = { kind: "requests", host, peer: null, title: "work requests", name: "" };
    const shown = own.filter((lane) => used.has(lane));
    const lanes = own[0]?.kind === "cpu" ? [requests, ...shown] : [...shown, requests];
    return lanes.map((lane) => ({ lane, weight: 0, top: 0, tracks: 0 }));
  });
}

/**
 * Receives get a bar only in the story, since programs post hundreds of them ahead.
 * @param {Happening[]} events
 * @param {Map<Happening, number>} places
 * @param {Row[]} rows
 * @param {number} length
 * @returns {Bar[]}
 */
function barsFor(events, places, rows, length) {
  const told = new Set([...run.story].map((event) => event.request));
  const homes = rows.filter((row) => row.lane.kind === "requests");
  /** @type {number[][]} Where each track of each host is free again. */
  const ends = homes.map(() => []);
  return events.flatMap(({ request, moment, lane }) => {
    if (!request || moment !== 1 || !(request.isSend || told.has(request))) return [];
    const xs = request.moments.flatMap((event) => (event && places.get(event)) ?? []);
    const [start, end] = [Math.min(...xs), neverPlaced(request) ? length : Math.max(...xs)];
    const tracks = ends[lane.host];
    const free = tracks.findIndex((busyUntil) => busyUntil < start);
    const track = free < 0 ? tracks.length : free;
    if (track >= MOST_TRACKS && !told.has(request)) return [];
    tracks[track] = end;
    homes[lane.host].tracks = tracks.length;
    return [{ request, row: homes[lane.host], track, start, end }];
  });
}

/**
 * Whether the run ended after the request had succeeded, with its bytes still on their way.
 * @param {Work} request
 */
function neverPlaced({ carriesData, moments: [, , accepted, completed, placed] }) {
  return carriesData && accepted !== undefined && completed?.kind === "work" && !placed;
}

/**
 * The index of the first event at or after `x`.
 * @param {Layout} layout
 * @param {number} x
 */
function indexAt({ xs }, x) {
  let [low, high] = [0, xs.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (xs[middle] < x) low = middle + 1;
    else high = middle;
  }
  return low;
}
