// How an alert is shown wherever it appears. Priority is always in marks and words as well as colour.
import { Action, Problem } from "../controls.js";
import { Paper, STRIP_MS, Strip, loadEcg } from "../ecg/paper.js";
import { answer, isPaused, missed } from "../live/alerts.js";
import { now } from "../live/clock.js";
import { html, useLoad } from "../ui.js";
import { PRIORITY_MARKS, clockTime, duration, joined, ms, named } from "../words.js";

// Shows the rhythm that an episode came out of.
const LEAD_IN_MS = 3000;
const REFRESH_MS = 2000;

export const Badge = ({ alert }) =>
  html`<span class="badge ${alert.priority} ${alert.acknowledged_at ? "answered" : ""}">
    <b role="img" aria-label="${alert.priority} priority">${PRIORITY_MARKS[alert.priority]}</b> ${named(alert.kind)}
  </span>`;

export const stateOf = (alert) =>
  joined(
    alert.ended_at ? `Ended after ${duration(ms(alert.ended_at) - ms(alert.onset_at))}` : "Active",
    alert.late && `Late: began ${duration(now() - ms(alert.onset_at))} ago`,
    missed.has(alert.id) && "Raised while disconnected",
    alert.recurrences && `Came back ${alert.recurrences}×`,
    alert.acknowledged_at && `Acknowledged${alert.acknowledged_by ? ` by ${alert.acknowledged_by}` : ""}`,
    alert.marked_false_at && "Marked false",
    isPaused(alert) && `Sound paused until ${clockTime(alert.paused_until)}`,
  );

export const Acknowledge = ({ alert, primary }) =>
  !alert.acknowledged_at &&
  html`<${Action} primary=${primary} run=${() => answer(alert, "POST", "acknowledge")}>Acknowledge<//>`;

/** The onset, and after it the beats behind the alert if they came later. */
export function AlertStrips({ alert, count = 2 }) {
  const first = ms(alert.onset_at) - LEAD_IN_MS;
  const lastBeat = alert.beats_at.length ? ms(alert.beats_at.at(-1)) : first;
  const starts = [first, Math.max(first + STRIP_MS, lastBeat + LEAD_IN_MS - STRIP_MS)].slice(0, count);
  const arriving = starts.at(-1) + STRIP_MS + LEAD_IN_MS > now();
  const { data, error } = useLoad(
    () => Promise.all(starts.map((start) => loadEcg(alert.patient_id, start, start + STRIP_MS))),
    [alert.id, ...starts],
    arriving ? REFRESH_MS : 0,
  );
  if (!data) return error ? html`<${Problem} error=${error} />` : html`<p class="quiet">Loading the ECG…</p>`;
  return html`<${Paper}>
    ${starts.map(
      (start, index) =>
        (index === 0 || data[index].segments.length > 0) &&
        html`<${Strip} ecg=${data[index]} start=${start} marked=${alert.beats_at} onset=${alert.onset_at} />`,
    )}
  <//>`;
}
