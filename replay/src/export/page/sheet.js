// The canvas, and what surrounds the events on it: lanes, their names and the time axis.

/** @type {Record<string, string>} */
const COLOURS = Object.fromEntries([...KINDS, "paper", "shade", "rule", "ink", "faint", "unplaced"].map(
  (name) => [name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`)]));

/** With fewer pixels than this for each event, events are ticks and have no names. */
const ROOMY = 9;

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} colour
 * @param {number} width
 * @param {() => void} trace
 */
function stroke(pen, colour, width, trace) {
  pen.beginPath();
  trace();
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.stroke();
}

class Sheet {
  /** @param {View} view */
  constructor(view) {
    const { canvas, width, height, layout } = view;
    [canvas.width, canvas.height] = [width, height].map((size) => size * devicePixelRatio);
    this.view = view;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.textBaseline = "middle";
    this.labels = new Labels(this.pen, view);
    this.events = layout.events.slice(...view.range());
    this.isRoomy = this.events.length * ROOMY < width - GUTTER;
  }

  /**
   * @param {string} colour
   * @param {Box} box
   */
  fill(colour, box) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(...box);
  }

  /**
   * @param {string} text
   * @param {[number, number]} point
   * @param {string} colour
   * @param {CanvasTextAlign} align
   */
  write(text, [x, y], colour, align, font = FONT) {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align, font }).fillText(text, x, y);
  }

  /**
   * @param {string} text
   * @param {[number, number]} point
   * @param {string} colour
   */
  badge(text, [x, y], colour, radius = 7.5) {
    const { pen } = this;
    stroke(pen, COLOURS.paper, 1, () => {
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      Object.assign(pen, { fillStyle: colour }).fill();
    });
    this.write(text, [x, y + 0.5], COLOURS.paper, "center", "700 10px system-ui, sans-serif");
  }

  /**
   * @param {Row} row
   * @param {Row|undefined} above
   */
  band(row, above) {
    const { view } = this;
    const [top, bottom] = [above ? view.y(row, 0) : 0, view.y(row, 1)];
    if (row.lane.kind !== "link") this.fill(COLOURS.shade, [0, top, view.width, bottom - top + 1]);
    if (above?.lane.host !== row.lane.host) this.fill(COLOURS.paper, [0, top, view.width, 3]);
    if (row.lane.kind !== "requests") this.fill(COLOURS.rule, [GUTTER, Math.round(view.y(row)), view.width, 1]);
  }

  /** Marks where the axis leaves out a long pause. */
  pauses() {
    const { view, events, pen } = this;
    let freeFrom = 0;
    for (let index = 1; index < events.length && !view.layout.isTrueTime; index++) {
      const pause = events[index].at - events[index - 1].at;
      if (pause < LONG_PAUSE) continue;
      const [before, after] = [index - 1, index].map((it) => view.point(events[it])?.[0] ?? 0);
      const x = Math.round((before + after) / 2);
      if (x < freeFrom || after - before < ROOMY) continue;
      freeFrom = x + 70;
      pen.setLineDash([2, 4]);
      stroke(pen, COLOURS.wait, 1, () => pen.rect(x - 1.5, 0, 3, view.height));
      pen.setLineDash([]);
      this.fill(COLOURS.paper, [x - 30, view.height - 16, 60, 16]);
      this.labels.taken.push([x - 30, view.height - 16, 60, 16]);
      this.write(`+${formatTime(pause, 1)}`, [x, view.height - 8], COLOURS.faint, "center");
    }
  }

  gutter() {
    const { view } = this;
    this.fill(COLOURS.paper, [0, 0, GUTTER, view.height]);
    view.layout.rows.forEach((row, index, rows) => {
      const { kind, host, peer, title } = row.lane;
      const [top, middle, bottom] = [0, 0.5, 1].map((share) => view.y(row, share));
      const isNamed = kind !== "link" && kind !== "requests";
      const gap = rows[index - 1]?.lane.host === host ? -1 : 3;
      if (kind !== "link") this.fill(COLOURS.ink, [0, top + gap, 4, bottom - top - gap]);
      if (isNamed) this.write(run.hosts[host].slice(0, 16), [16, middle - 7], COLOURS.ink, "left", BOLD);
      const text = peer === null ? title : `${run.hosts[host]} ↔ ${run.hosts[peer]}`;
      this.write(text.slice(0, 20), [16, middle + (isNamed ? 7 : 0)], COLOURS.faint, "left");
    });
    if (view.overflow > 0) {
      const share = view.height / (view.height + view.overflow);
      this.fill(COLOURS.wait, [view.width - 5, view.scroll * share, 4, view.height * share]);
    }
  }

  /** The times of events, as often as they fit. */
  axis() {
    const { view } = this;
    this.fill(COLOURS.paper, [0, 0, view.width, AXIS_HEIGHT]);
    let [freeFrom, last] = [0, -1];
    for (const event of this.events) {
      const x = view.x(view.layout.places.get(event) ?? 0);
      if (x < freeFrom || event.at === last || x > view.width - 45) continue;
      [freeFrom, last] = [x + (event.at < 1e6 ? 85 : 115), event.at];
      this.fill(COLOURS.faint, [Math.round(x), AXIS_HEIGHT - 5, 1, 5]);
      this.write(formatTime(event.at), [x, 11], COLOURS.faint, "center");
    }
  }
}
