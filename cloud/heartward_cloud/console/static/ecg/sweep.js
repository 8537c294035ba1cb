// A live trace that sweeps from left to right. Each frame draws only the sliver that is new.
import { ms } from "../words.js";

// 25 mm/s, at the 96 pixels an inch of CSS.
const FULL_SPEED_PX_PER_MS = (25 * 96) / 25.4 / 1000;
// A tile too narrow to show this much sweeps at half speed.
const MIN_SWEEP_MS = 6000;
// The pen stays this far behind the newest sample, so that it moves evenly between deliveries.
const LAG_MS = 1300;
const MAX_LAG_ERROR_MS = 2500;
// Further back than any repeated delivery: the device's clock has moved.
const CLOCK_JUMP_MS = 30_000;
const ERASE_PX = 16;
// How far ink spreads to either side of the pen.
const PEN_PX = 2;
const LABEL_PX = 14;
// Takes out breathing and drift, as a monitor's display does.
const BASELINE_MS = 600;
// Never zoom in so far that a flat line's noise looks like beats.
const MIN_RANGE_UV = 1200;
const GAP_MS = 50;

const sweeps = new Set();

function animate(frameAt) {
  for (const sweep of sweeps) sweep.draw(frameAt);
  requestAnimationFrame(animate);
}
requestAnimationFrame(animate);

export class Sweep {
  #times = [];
  #values = [];
  #beats = [];
  #baseline = 0;
  // The signal's time less the page's.
  #offset = null;
  #drawnUntil = -Infinity;
  #range = [-MIN_RANGE_UV / 3, (2 * MIN_RANGE_UV) / 3];

  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.resizes = new ResizeObserver(() => this.restyle());
    this.resizes.observe(canvas);
    this.restyle();
    sweeps.add(this);
  }

  close() {
    this.resizes.disconnect();
    sweeps.delete(this);
    this.pen.clearRect(0, 0, this.width, this.height);
  }

  restyle() {
    const style = getComputedStyle(this.canvas);
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.pxPerMs = FULL_SPEED_PX_PER_MS / (this.width < MIN_SWEEP_MS * FULL_SPEED_PX_PER_MS ? 2 : 1);
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.pen, { strokeStyle: style.color, lineWidth: 1.4, lineJoin: "round", lineCap: "round" });
    Object.assign(this.pen, { font: `600 10px ${style.fontFamily}`, textAlign: "center" });
    this.inks = { usual: style.getPropertyValue("--quiet"), unusual: style.getPropertyValue("--medium-ink") };
    this.#drawnUntil = -Infinity;
  }

  add({ segments, beats }) {
    const before = this.#times.at(-1);
    for (const segment of segments) this.#addSegment(segment);
    for (const beat of beats) {
      if (ms(beat.at) > (this.#beats.at(-1)?.time ?? -Infinity)) this.#beats.push({ time: ms(beat.at), ...beat });
    }
    const newest = this.#times.at(-1);
    if (newest === before) return;
    const wanted = newest - LAG_MS - performance.now();
    if (this.#offset === null || Math.abs(wanted - this.#offset) > MAX_LAG_ERROR_MS) {
      this.#offset = wanted;
      this.#drawnUntil = -Infinity;
    }
    this.#offset += (wanted - this.#offset) * 0.05;
    const oldest = newest - this.width / this.pxPerMs - LAG_MS - MAX_LAG_ERROR_MS;
    const count = this.#indexAt(oldest);
    this.#times.splice(0, count);
    this.#values.splice(0, count);
    this.#beats = this.#beats.filter((beat) => beat.time >= oldest);
    this.#fit();
  }

  #addSegment({ start_at, sample_rate_hz, microvolts }) {
    const step = 1000 / sample_rate_hz;
    const start = ms(start_at);
    if (start < this.#times.at(-1) - CLOCK_JUMP_MS) [this.#times, this.#values, this.#beats] = [[], [], []];
    microvolts.forEach((value, index) => {
      const time = start + index * step;
      const since = time - (this.#times.at(-1) ?? -Infinity);
      if (since < step / 2) return;
      this.#baseline += (value - this.#baseline) * Math.min(1, since / BASELINE_MS);
      this.#times.push(time);
      this.#values.push(value - this.#baseline);
    });
  }

  /** The scale changes only when the trace no longer fits, or has shrunk a lot, and then all is redrawn. */
  #fit() {
    let [low, high] = [0, 0];
    for (const value of this.#values) [low, high] = [Math.min(low, value), Math.max(high, value)];
    const span = Math.max(MIN_RANGE_UV, (high - low) * 1.25);
    if (low >= this.#range[0] && high <= this.#range[1] && span > 0.6 * (this.#range[1] - this.#range[0])) return;
    this.#range = [(low + high - span) / 2, (low + high + span) / 2];
    this.#drawnUntil = -Infinity;
  }

  #indexAt(time) {
    let index = this.#times.length;
    while (index > 0 && this.#times[index - 1] >= time) index--;
    return index;
  }

  #x(time) {
    return (time * this.pxPerMs) % this.width;
  }

  #erase(from, to) {
    const length = Math.min(this.width, (to - from) * this.pxPerMs);
    for (const x of [this.#x(from), this.#x(from) - this.width]) this.pen.clearRect(x - PEN_PX, 0, length + 2 * PEN_PX, this.height);
  }

  draw(frameAt) {
    if (this.#offset === null || !this.width) return;
    const head = frameAt + this.#offset;
    const aheadMs = ERASE_PX / this.pxPerMs;
    const tail = head - this.width / this.pxPerMs + aheadMs;
    if (this.#drawnUntil < tail) {
      this.pen.clearRect(0, 0, this.width, this.height);
      for (const beat of this.#beats) beat.drawn = false;
      this.#drawnUntil = tail;
    } else if (head + aheadMs > this.erasedUntil) {
      this.#erase(this.erasedUntil, head + aheadMs);
    }
    this.erasedUntil = head + aheadMs;
    this.#trace(head);
    for (const beat of this.#beats) {
      if (beat.drawn || beat.time > head || beat.time < tail + aheadMs) continue;
      this.pen.fillStyle = beat.label === "N" ? this.inks.usual : this.inks.unusual;
      this.pen.fillText(beat.label, this.#x(beat.time), LABEL_PX - 3);
      beat.drawn = true;
    }
  }

  #trace(head) {
    const [low, high] = this.#range;
    const scale = (this.height - LABEL_PX - 2) / (high - low);
    let last = null;
    this.pen.beginPath();
    for (let index = this.#indexAt(this.#drawnUntil); this.#times[index] <= head; index++) {
      const time = this.#times[index];
      const point = [this.#x(time), LABEL_PX + (high - this.#values[index]) * scale];
      if (last !== null && time - last < GAP_MS && point[0] >= this.#x(last)) this.pen.lineTo(...point);
      else this.pen.moveTo(...point);
      last = time;
    }
    this.pen.stroke();
    // Where there is no signal the pen moves on and leaves a blank, but signal a little late is still drawn.
    this.#drawnUntil = Math.max(last ?? this.#drawnUntil, head - MAX_LAG_ERROR_MS);
  }
}
