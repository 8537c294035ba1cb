// The list of alerts that stays beside every screen.
import { alerts, byRecency, byUrgency, isUnanswered, opened } from "../live/alerts.js";
import { tick } from "../live/clock.js";
import { html, useEffect, useStore } from "../ui.js";
import { duration, joined, ms, place, subjectOf } from "../words.js";
import { Acknowledge, Badge, stateOf } from "./parts.js";

// The most urgent come first, and nobody reads further than this.
const MAX_SHOWN = 100;

const Item = ({ alert, now, canAnswer }) =>
  html`<li data-id=${alert.id} class="alert ${alert.priority} ${isUnanswered(alert) ? "unanswered" : ""}">
    <button class="plain" onClick=${() => opened.set(alert)}>
      <span class="row"><${Badge} alert=${alert} /><small class="push">${duration(now - ms(alert.raised_at))}</small></span>
      <strong>${joined(subjectOf(alert), alert.patient && place(alert.patient))}</strong>
      <small>${stateOf(alert)}</small>
    </button>
    ${canAnswer && alert.needs_attention && html`<${Acknowledge} alert=${alert} />`}
  </li>`;

export function AlertPanel({ me }) {
  const all = [...useStore(alerts).values()];
  const now = useStore(tick);
  const current = all.filter((alert) => alert.needs_attention).sort(byUrgency);
  const earlier = all.filter((alert) => !alert.needs_attention).sort(byRecency);
  const unanswered = current.filter(isUnanswered).length;
  useEffect(() => {
    document.title = unanswered ? `(${unanswered}) Heartward` : "Heartward";
  }, [unanswered]);
  const item = (alert) =>
    html`<${Item} key=${alert.id} alert=${alert} now=${now} canAnswer=${me.role !== "patient"} />`;
  return html`<aside aria-label="Alerts">
    <h2 class="row">Alerts <span class="quiet push" role="status">${unanswered ? `${unanswered} to acknowledge` : ""}</span></h2>
    ${current.length ? html`<ul class="current">${current.slice(0, MAX_SHOWN).map(item)}</ul>` : html`<p class="quiet">None active.</p>`}
    ${current.length > MAX_SHOWN && html`<p>And ${current.length - MAX_SHOWN} less urgent.</p>`}
    ${earlier.length > 0 && html`<h2>Earlier</h2><ul class="earlier">${earlier.map(item)}</ul>`}
  </aside>`;
}
