// Paints a view's events, packets and work requests. Where they crowd, only one is painted for each
// pixel.

class Frame extends Sheet {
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
}
