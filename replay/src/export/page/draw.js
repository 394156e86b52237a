// Paints a view. What would fall on a pixel that has its like already is left out, so the cost of
// a frame hardly depends on the number of events.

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

class Frame {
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

  paint() {
    const { layout } = this.view;
    layout.rows.forEach((row, index) => this.band(row, layout.rows[index - 1]));
    this.pauses();
    this.bars();
    this.consequences();
    this.arrows();
    const isMarked = (/** @type {Happening} */ event) => event.kind === "fault" || event.kind === "error";
    this.markers(this.events.filter((event) => !isMarked(event)));
    this.markers(this.events.filter(isMarked));
    this.story();
    for (const event of this.isRoomy ? this.events : []) {
      const isNamedElsewhere = run.story.has(event) || (event.sent && event.kind !== "fault");
      const style = { colour: COLOURS[event.kind], font: FONT };
      if (!isNamedElsewhere) this.labels.put(event.name, this.view.point(event) ?? [0, 0], style);
    }
    this.gutter();
    this.axis();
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

  /** Dots lead to an event from its latest cause, in the story and at the selection. */
  consequences() {
    const { view, pen } = this;
    pen.setLineDash([2, 3]);
    for (const event of this.isRoomy ? this.events : []) {
      const cause = run.byId.get(event.causes.at(-1) ?? 0);
      const [from, to] = [view.point(cause), view.point(event)];
      if (!cause || !from || !to || event.sent || cause.lane === event.lane) continue;
      if ([cause, event].some((it) => run.story.has(it) || it === view.selected)) {
        stroke(pen, COLOURS.faint, 1, () => [from, to].forEach((point) => pen.lineTo(...point)));
      }
    }
    pen.setLineDash([]);
  }

  arrows() {
    const { view, pen } = this;
    const seen = new Set();
    pen.globalAlpha = this.isRoomy ? 1 : 0.3;
    for (const event of view.layout.events) {
      const sent = event.sent ? run.byId.get(event.sent) : undefined;
      const [from, to] = [view.point(sent), sent && view.point(event)];
      if (!sent || !from || !to || to[0] < GUTTER || from[0] > view.width) continue;
      const key = `${from[0] >> 2} ${from[1] | 0} ${to[1] | 0}`;
      if (!this.isRoomy && seen.has(key)) continue;
      seen.add(key);
      const isTold = run.story.has(event) || run.story.has(sent);
      this.arrow(from, to, COLOURS[sent.kind], isTold ? 2.2 : 1.2);
      if (this.isRoomy) this.labels.avoidLine(from, to);
    }
    pen.globalAlpha = 1;
  }

  /**
   * One that stays in its lane is an arc.
   * @param {[number, number]} from
   * @param {[number, number]} to
   * @param {string} colour
   * @param {number} width
   */
  arrow([fromX, fromY], [toX, toY], colour, width) {
    const { pen } = this;
    const [bendX, bendY] = [(fromX + toX) / 2, fromY === toY ? fromY + 30 : (fromY + toY) / 2];
    const angle = Math.atan2(toY - bendY, toX - bendX);
    /** @type {(back: number, turn: number) => [number, number]} */
    const behind = (back, turn) => [toX - back * Math.cos(angle + turn), toY - back * Math.sin(angle + turn)];
    stroke(pen, colour, width, () => {
      pen.moveTo(fromX, fromY);
      pen.quadraticCurveTo(bendX, bendY, ...behind(this.isRoomy ? 7 : 0, 0));
      for (const turn of this.isRoomy ? [-0.25, 0.25] : []) {
        pen.moveTo(...behind(7, 0));
        pen.lineTo(...behind(15, turn));
      }
    });
  }

  bars() {
    const { view } = this;
    /** @param {Happening|undefined} event */
    const xOf = (event) => view.point(event)?.[0];
    for (const bar of view.layout.bars) {
      const [left, right, y] = [view.x(bar.start), view.x(bar.end), view.barY(bar)];
      if (right < GUTTER || left > view.width || y < 0 || y > view.height) continue;
      const { moments, name } = bar.request;
      this.fill(COLOURS.work, [left, y - 1, Math.max(right - left, 0.5), 2]);
      const [completed, placed] = [xOf(moments[3]), neverPlaced(bar.request) ? right : xOf(moments[4])];
      if (completed && placed && placed > completed) {
        const last = moments[4] ?? moments[0];
        const isTold = last && run.story.has(last);
        if (isTold) this.fill(`${COLOURS.unplaced}33`, [completed, 0, placed - completed, view.height]);
        this.fill(COLOURS.unplaced, [completed, y - 7, placed - completed, 14]);
        if (placed - completed > 200) {
          this.write("completed, but not yet in memory", [(completed + placed) / 2, y], COLOURS.ink, "center");
        }
      }
      if (!this.isRoomy) continue;
      moments.map(xOf).forEach((x, index) => x && this.badge(`${index + 1}`, [x, y], COLOURS.work));
      this.labels.taken.push([left - 8, y - 8, right - left + 16, 16]);
      this.pen.font = BOLD;
      const width = this.pen.measureText(name).width;
      if (this.labels.isFree([left - 12 - width, y - 7, width, 14])) {
        this.write(name, [left - 12, y], COLOURS.work, "right", BOLD);
      } else if (right - left > 2 * width) {
        this.write(name, [Math.max(left, GUTTER) + 12, y - 8], COLOURS.work, "left", BOLD);
      }
    }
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

  /** @param {Happening[]} events */
  markers(events) {
    /** @type {Map<Lane, number>} */
    const lastX = new Map();
    for (const event of events) {
      if (this.isRoomy) {
        this.marker(event);
        continue;
      }
      const [x, y] = this.view.point(event)?.map(Math.round) ?? [0, 0];
      const half = event.kind === "fault" || event.kind === "error" ? 9 : 5;
      if (lastX.get(event.lane) !== x) this.fill(COLOURS[event.kind], [x, y - half, 1, 2 * half]);
      lastX.set(event.lane, x);
    }
  }

  /** @param {Happening} event */
  marker(event) {
    const point = this.view.point(event) ?? [0, 0];
    const sign = { fault: "✕", error: "!" }[/** @type {string} */ (event.kind)] ?? `${event.moment || ""}`;
    this.badge(sign, point, COLOURS[event.kind], sign ? 7.5 : run.story.has(event) ? 5.5 : 4);
    this.labels.taken.push([point[0] - 6, point[1] - 6, 12, 12]);
  }

  /** The events of the explanation are told in full, the cause and the failure first. */
  story() {
    const { view, pen, labels } = this;
    const inSight = (/** @type {Happening} */ event) => {
      const [x] = view.point(event) ?? [0];
      return x >= GUTTER && x <= view.width;
    };
    const told = [...new Set([run.cause, run.failure, ...[...run.story].reverse()])].filter(inSight);
    told.forEach((event) => this.marker(event));
    for (const event of told) {
      const point = view.point(event) ?? [0, 0];
      const [title, colour] = event === run.failure ? ["FAILURE", COLOURS.error]
        : event === run.cause ? ["CAUSE", COLOURS.fault] : [];
      const style = colour ? { colour: COLOURS.paper, fill: colour, font: BOLD }
        : { colour: COLOURS[event.kind], fill: COLOURS.paper, font: FONT };
      const heading = title ? `${title}:` : `#${event.id}`;
      [event.text, event.name].some((text) => labels.put(`${heading} ${text}`, point, style));
    }
    const selected = view.point(view.selected);
    if (selected) stroke(pen, COLOURS.ink, 1.5, () => pen.arc(...selected, 10.5, 0, 2 * Math.PI));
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
