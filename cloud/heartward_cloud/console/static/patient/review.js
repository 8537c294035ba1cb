// Scrolling through all of a patient's stored ECG.
import { download } from "../api.js";
import { Action, Card, Problem } from "../controls.js";
import { Paper, STRIP_MS, Strip, loadEcg } from "../ecg/paper.js";
import { now } from "../live/clock.js";
import { html, useLoad, useRef, useState } from "../ui.js";
import { iso, moment, ms } from "../words.js";

const ROWS = 4;
const PAGE_MS = ROWS * STRIP_MS;
const REFRESH_MS = 2000;
// One notch of a mouse wheel moves one row.
const WHEEL_STEP_PX = 80;
const FORMATS = { edf: "EDF+", wfdb: "WFDB", csv: "CSV" };

const onRow = (time) => Math.floor(time / STRIP_MS) * STRIP_MS;
const asLocalInput = (time) => iso(time - new Date(time).getTimezoneOffset() * 60_000).slice(0, 19);

export function Review({ patient, detail }) {
  const newest = onRow(patient.discharged_at ? ms(patient.discharged_at) : now()) - PAGE_MS + STRIP_MS;
  const [start, setStart] = useState(Number(detail) ? onRow(Number(detail)) - STRIP_MS : newest);
  const moveTo = (time) => Number.isFinite(time) && setStart(Math.max(0, Math.min(newest, onRow(time))));
  const load = async () => ({ start, ecg: await loadEcg(patient.id, start, start + PAGE_MS) });
  const { data, error } = useLoad(load, [patient.id, start], start + 2 * PAGE_MS > now() ? REFRESH_MS : 0);
  // The page before stays, with its own times, until the next has come.
  const page = useRef();
  page.current = data ?? page.current;
  const wheeledPx = useRef(0);
  const onWheel = (event) => {
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY) || event.ctrlKey) return;
    event.preventDefault();
    wheeledPx.current += event.deltaY;
    if (Math.abs(wheeledPx.current) < WHEEL_STEP_PX) return;
    moveTo(start + Math.sign(wheeledPx.current) * STRIP_MS);
    wheeledPx.current = 0;
  };
  const exports = Object.entries(FORMATS).map(
    ([format, name]) =>
      html`<${Action} run=${() => download(`/patients/${patient.id}/export`, { format }, `${patient.id}-${format}.zip`)}>${name}<//>`,
  );
  const rows = Array.from({ length: ROWS }, (_, row) => page.current?.start + row * STRIP_MS);
  return html`<${Card} title=${moment(page.current?.start ?? start)} actions=${html`<span class="quiet">Export</span>${exports}`}>
    <div class="row toolbar">
      <button onClick=${() => moveTo(start - PAGE_MS)}>Earlier</button>
      <input
        type="range"
        aria-label="Position"
        aria-valuetext=${moment(start)}
        min=${Math.min(start, onRow(ms(patient.admitted_at)))}
        max=${newest}
        step=${STRIP_MS}
        value=${start}
        onInput=${(event) => moveTo(event.target.valueAsNumber)}
      />
      <button onClick=${() => moveTo(start + PAGE_MS)}>Later</button>
      <button onClick=${() => moveTo(newest)}>Newest</button>
      <input type="datetime-local" aria-label="Go to" step="1" value=${asLocalInput(start)} onChange=${(event) => moveTo(ms(event.target.value))} />
    </div>
    <${Problem} error=${error} />
    <div onWheel=${onWheel}>
      ${page.current && html`<${Paper}>${rows.map((row) => html`<${Strip} key=${row} ecg=${page.current.ecg} start=${row} />`)}<//>`}
    </div>
  <//>`;
}
