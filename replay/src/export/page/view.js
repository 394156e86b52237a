// The part of a layout that the canvas shows, and the way between its places and pixels.

const GUTTER = 132;
const AXIS_HEIGHT = 26;
/** Left free on each side when everything is shown, for labels. */
const MARGIN = 110;
/** The height of a row of weight 1. */
const [LOWEST_ROW, TALLEST_ROW] = [48, 120];

class View {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.layout = layOut([], false);
    /** The place at the gutter's edge. */
    this.left = 0;
    /** Pixels for a unit of the layout. */
    this.scale = 1;
    this.scroll = 0;
    this.selected = run.cause;
    this.width = 0;
    this.height = 0;
    this.measure();
  }

  measure() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
  }

  get rowHeight() {
    return clamp((this.height - AXIS_HEIGHT) / this.layout.height, LOWEST_ROW, TALLEST_ROW);
  }

  /** How much higher the rows are than the canvas. */
  get overflow() {
    return Math.max(0, this.layout.height * this.rowHeight + AXIS_HEIGHT - this.height);
  }

  get widestScale() {
    return Math.max(this.width - GUTTER - 2 * MARGIN, 1) / this.layout.length;
  }

  /** @param {number} place */
  x(place) {
    return GUTTER + (place - this.left) * this.scale;
  }

  /** @param {number} x */
  place(x) {
    return this.left + (x - GUTTER) / this.scale;
  }

  /**
   * @param {Row} row
   * @param {number} share From its top (0) to its bottom (1).
   */
  y(row, share = 0.5) {
    return AXIS_HEIGHT + (row.top + share * row.weight) * this.rowHeight - this.scroll;
  }

  /**
   * Nothing if the filters hide it.
   * @param {Happening|undefined} event
   * @returns {?[number, number]}
   */
  point(event) {
    const place = event && this.layout.places.get(event);
    const row = event && this.layout.rowOf.get(event.lane);
    return place === undefined || !row ? null : [this.x(place), this.y(row)];
  }

  /** The indexes of the first event in sight, and of the one after the last. */
  range() {
    return [GUTTER, this.width].map((x) => indexAt(this.layout, this.place(x)));
  }

  fit() {
    this.scale = this.widestScale;
    this.left = -MARGIN / this.scale;
  }

  /**
   * @param {number} factor
   * @param {number} x It stays where it is.
   */
  zoom(factor, x = this.point(this.selected)?.[0] ?? 0) {
    const fixed = x > GUTTER && x < this.width ? x : (GUTTER + this.width) / 2;
    const place = this.place(fixed);
    this.scale = clamp(this.scale * factor, this.widestScale, Math.max(200, this.widestScale));
    this.move(fixed - this.x(place), 0);
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  move(right, down) {
    const last = this.layout.length - (this.width - GUTTER - MARGIN) / this.scale;
    this.left = Math.max(-MARGIN / this.scale, Math.min(this.left - right / this.scale, last));
    this.scroll = clamp(this.scroll - down, 0, this.overflow);
  }

  /**
   * Brings it to the middle, unless it is in sight.
   * @param {Happening} event
   */
  reveal(event) {
    const [x, y] = this.point(event) ?? [GUTTER, AXIS_HEIGHT];
    this.move(
      x < GUTTER || x > this.width ? (GUTTER + this.width) / 2 - x : 0,
      y < AXIS_HEIGHT || y > this.height ? this.height / 2 - y : 0,
    );
  }

  /**
   * The event, or the moment of a bar, that is nearest to a click.
   * @param {number} x
   * @param {number} y
   */
  eventNear(x, y) {
    const REACH = 14;
    const [first, end] = [x - REACH, x + REACH].map((edge) => indexAt(this.layout, this.place(edge)));
    const bar = this.layout.bars.find((bar) => Math.abs(this.barY(bar) - y) < REACH / 2
      && this.x(bar.start) - REACH < x && x < this.x(bar.end) + REACH);
    let [nearest, least] = [bar?.request.moments[0], REACH];
    for (const event of this.layout.events.slice(first, end)) {
      const [eventX, eventY] = this.point(event) ?? [0, 0];
      const isOnBar = bar?.request.moments.includes(event);
      const distance = Math.hypot(eventX - x, isOnBar ? 0 : eventY - y);
      if (distance < least) [nearest, least] = [event, distance];
    }
    return nearest;
  }

  /** @param {Bar} bar */
  barY({ row, track }) {
    return this.y(row, (track + 0.5) / row.tracks);
  }
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
