// Stored ECG on paper, at 25 mm/s and 10 mm/mV. The drawing's units are millimetres, so it prints true.
import { get } from "../api.js";
import { html, useState } from "../ui.js";
import { clockTime, iso, ms } from "../words.js";

export const STRIP_MS = 10_000;
const MM_PER_MS = 25 / 1000;
const MM_PER_UV = 10 / 1000;
const WIDTH_MM = STRIP_MS * MM_PER_MS;
// Room for the calibration pulse on the left, and for the beats' labels above.
const LEFT_MM = 10;
const TOP_MM = 5;
const HEIGHT_RANGE_MM = [30, 80];
// An alert's beats are found again within this of the stored ones.
const SAME_BEAT_MS = 150;
const CALIPER_STEP_MM = 0.25;

export async function loadEcg(patientId, start, end) {
  const span = { start: iso(start), end: iso(end) };
  const [{ segments }, { beats }] = await Promise.all(
    ["ecg", "beats"].map((each) => get(`/patients/${patientId}/${each}`, span)),
  );
  return { segments, beats };
}

function linesOf(segments, start) {
  return segments
    .map(({ start_at, sample_rate_hz, microvolts }) => {
      const [offset, step] = [ms(start_at) - start, 1000 / sample_rate_hz];
      const [first, last] = [0, STRIP_MS].map((edge) => Math.max(0, Math.ceil((edge - offset) / step)));
      return microvolts
        .slice(first, last)
        .map((value, index) => [(offset + (first + index) * step) * MM_PER_MS, value * MM_PER_UV]);
    })
    .filter((line) => line.length);
}

function grid(heightMm, stepMm) {
  const steps = (lengthMm) => Array.from({ length: lengthMm / stepMm + 1 }, (_, index) => index * stepMm);
  const upright = steps(LEFT_MM + WIDTH_MM).map((x) => `M${x - LEFT_MM} 0V${heightMm}`);
  return [...upright, ...steps(heightMm).map((y) => `M${-LEFT_MM} ${y}H${WIDTH_MM}`)].join("");
}

function Calipers({ from, to, heightMm }) {
  const lengthMs = Math.abs(to.x - from.x) / MM_PER_MS;
  const rate = lengthMs >= 150 ? ` · ${Math.round(60_000 / lengthMs)}/min` : "";
  const text = `${Math.round(lengthMs)} ms${rate} · ${(Math.abs(to.y - from.y) / MM_PER_UV / 1000).toFixed(2)} mV`;
  return html`<g class="calipers">
    <path d="M${from.x} 0V${heightMm}M${to.x} 0V${heightMm}M${from.x} ${from.y}H${to.x}V${to.y}" />
    <text role="status" x=${Math.min(Math.max(from.x, to.x) + 2, WIDTH_MM - 48)} y=${heightMm - 6}>${text}</text>
  </g>`;
}

function useCalipers(heightMm) {
  const [span, setSpan] = useState(null);
  const pointOf = (event) =>
    new DOMPoint(event.clientX, event.clientY).matrixTransform(event.currentTarget.getScreenCTM().inverse());
  const handlers = {
    onPointerDown(event) {
      event.currentTarget.setPointerCapture(event.pointerId);
      setSpan({ from: pointOf(event), to: pointOf(event) });
    },
    onPointerMove(event) {
      if (span && event.currentTarget.hasPointerCapture(event.pointerId)) setSpan({ ...span, to: pointOf(event) });
    },
    onKeyDown(event) {
      const stepMm = { ArrowLeft: -1, ArrowRight: 1 }[event.key] * CALIPER_STEP_MM * (event.ctrlKey ? 20 : 1);
      if (!stepMm) return;
      event.preventDefault();
      const { from, to } = span ?? { from: { x: 25, y: heightMm / 2 }, to: { x: 50, y: heightMm / 2 } };
      const moved = ({ x, y }) => ({ x: Math.min(WIDTH_MM, Math.max(0, x + stepMm)), y });
      setSpan({ from: event.shiftKey ? from : moved(from), to: moved(to) });
    },
  };
  return [span?.from.x === span?.to.x ? null : span, handlers];
}

/** Ten seconds from `start`. `marked` are the times of the beats behind an alert, which began at `onset`. */
export function Strip({ ecg, start, marked = [], onset }) {
  const lines = linesOf(ecg.segments, start);
  let [low, high] = [Infinity, -Infinity];
  for (const [, mm] of lines.flat()) [low, high] = [Math.min(low, mm), Math.max(high, mm)];
  const neededMm = lines.length ? Math.ceil((high - low + 2 * TOP_MM) / 5) * 5 : 0;
  const heightMm = Math.min(HEIGHT_RANGE_MM[1], Math.max(HEIGHT_RANGE_MM[0], neededMm));
  const zeroMm = (heightMm + 2 + high + low) / 2;
  const trace = lines.map(
    (line) => `M${line.map(([x, mm]) => `${x.toFixed(2)} ${(zeroMm - mm).toFixed(2)}`).join("L")}`,
  );
  const xOf = (time) => (ms(time) - start) * MM_PER_MS;
  const within = (time) => xOf(time) >= 0 && xOf(time) < WIDTH_MM;
  const isMarked = (beat) => marked.some((time) => Math.abs(ms(time) - ms(beat.at)) < SAME_BEAT_MS);
  const [span, handlers] = useCalipers(heightMm);
  return html`<svg
    class="paper"
    role="img"
    tabindex="0"
    aria-label="ECG from ${clockTime(start)}. Arrow keys move the calipers, and with Shift open them."
    viewBox="${-LEFT_MM} 0 ${LEFT_MM + WIDTH_MM} ${heightMm}"
    width="${LEFT_MM + WIDTH_MM}mm"
    height="${heightMm}mm"
    ...${handlers}
  >
    <path class="fine" d=${grid(heightMm, 1)} />
    <path class="bold" d=${grid(heightMm, 5)} />
    ${marked.filter(within).map((time) => html`<rect class="mark" x=${xOf(time) - 2.5} width="5" height=${heightMm} />`)}
    <path class="trace" d="M-9 20h2v-10h5v10h1${trace.join("")}" />
    ${ecg.beats
      .filter((beat) => within(beat.at))
      .map(
        (beat) =>
          html`<text class="beat ${isMarked(beat) ? "marked" : ""}" x=${xOf(beat.at)} y="3.8">${beat.label}</text>`,
      )}
    ${
      onset &&
      within(onset) &&
      html`<g class="onset"><path d="M${xOf(onset)} 5V${heightMm}" /><text x=${xOf(onset) + 1} y=${heightMm - 1.2}>onset</text></g>`
    }
    <text x=${1 - LEFT_MM} y=${heightMm - 1.2}>${clockTime(start)}</text>
    ${!lines.length && html`<text class="beat" x=${WIDTH_MM / 2} y=${heightMm / 2}>No ECG was recorded</text>`}
    ${span && html`<${Calipers} ...${span} heightMm=${heightMm} />`}
  </svg>`;
}

export const Paper = ({ children }) =>
  html`<div class="scroll strips">${children}</div>
    <p class="quiet">25 mm/s · 10 mm/mV<span class="screen-only"> · Drag to measure</span></p>`;
