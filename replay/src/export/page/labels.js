// Text on the canvas, placed so that none of it overlaps.

const LINE_HEIGHT = 13;
const FONT = "11px system-ui, sans-serif";
const BOLD = `600 ${FONT}`;

/** @typedef {[left: number, top: number, width: number, height: number]} Box */

class Labels {
  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {View} view
   */
  constructor(pen, view) {
    this.pen = pen;
    this.view = view;
    /** @type {Box[]} */
    this.taken = [];
    /** @type {Box[]} Lines, which a label covers only if it has no other place. */
    this.crossed = [];
  }

  /** @param {Box} box */
  isFree(box) {
    const [left, top, width, height] = box;
    const isInSight = left >= GUTTER && left + width <= this.view.width
      && top >= AXIS_HEIGHT && top + height <= this.view.height;
    return isInSight && !overlapsAny(box, this.taken);
  }

  /**
   * @param {[number, number]} from
   * @param {[number, number]} to
   */
  avoidLine([fromX, fromY], [toX, toY]) {
    const PIECES = 24;
    for (let piece = 0; piece < PIECES; piece++) {
      const share = (piece + 0.5) / PIECES;
      this.crossed.push([fromX + share * (toX - fromX) - 3, fromY + share * (toY - fromY) - 3, 6, 6]);
    }
  }

  /**
   * Writes `text` near a point, and in a box if it has a `fill`. Returns whether there was room.
   * @param {string} text
   * @param {[number, number]} point
   * @param {{colour: string, font: string, fill?: string}} style
   */
  put(text, [x, y], { colour, font, fill }) {
    const { pen } = this;
    pen.font = font;
    const lines = this.wrap(text, 190, fill ? 4 : 1);
    const width = Math.max(...lines.map((line) => pen.measureText(line).width)) + 8;
    const height = lines.length * LINE_HEIGHT + (fill ? 5 : 1);
    const lefts = [x - width / 2, x - 8, x + 8 - width];
    /** @param {number} gap */
    const around = (gap) => [y - gap - height, y + gap].flatMap((top) => lefts.map((left) => [left, top]));
    const beside = [x + 14, x - 14 - width].map((left) => [left, y - height / 2]);
    const corners = fill ? [...around(13), ...beside, ...around(28), ...around(50)] : around(9);
    const free = corners.map(([left, top]) => /** @type {Box} */ ([Math.round(left), Math.round(top), width, height]))
      .filter((box) => this.isFree(box));
    const box = free.find((candidate) => !overlapsAny(candidate, this.crossed)) ?? free[0];
    if (!box) return false;
    this.taken.push(box);
    const [left, top] = box;
    if (fill) {
      const [edgeX, edgeY] = [clamp(x, left, left + width), clamp(y, top, top + height)];
      stroke(pen, fill === COLOURS.paper ? colour : fill, 1, () => {
        pen.moveTo(x + 7 * Math.sign(edgeX - x), y + 7 * Math.sign(edgeY - y));
        pen.lineTo(edgeX, edgeY);
        pen.roundRect(left, top, width, height, 4);
        Object.assign(pen, { fillStyle: fill }).fill();
      });
    }
    Object.assign(pen, { fillStyle: fill === COLOURS.paper ? COLOURS.ink : colour, textAlign: "left" });
    lines.forEach((line, index) => pen.fillText(line, left + 4, top + (index + 0.5) * LINE_HEIGHT + (fill ? 3 : 1)));
    return true;
  }

  /**
   * @param {string} text
   * @param {number} width
   * @param {number} mostLines
   */
  wrap(text, width, mostLines) {
    const lines = [""];
    for (const word of text.match(/\S{1,28}/g) ?? []) {
      const longer = `${lines[lines.length - 1]} ${word}`.trimStart();
      if (this.pen.measureText(longer).width <= width) {
        lines[lines.length - 1] = longer;
      } else if (lines.length < mostLines) {
        lines.push(word);
      } else {
        lines[lines.length - 1] += "…";
        break;
      }
    }
    return lines;
  }
}

/**
 * @param {Box} box
 * @param {Box[]} others
 */
function overlapsAny([left, top, width, height], others) {
  return others.some(([x, y, w, h]) => left < x + w && x < left + width && top < y + h && y < top + height);
}
