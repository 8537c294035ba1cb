// A patient's last 24 hours, laid out for paper.
import { AlertStrips, Badge, stateOf } from "../alerts/parts.js";
import { get, getAll } from "../api.js";
import { Card, Problem, Table } from "../controls.js";
import { borrowLightTheme } from "../theme.js";
import { html, useEffect, useLoad } from "../ui.js";
import { DISCLAIMER, PRIORITIES, identity, joined, moment, ms } from "../words.js";
import { Assessment, loadAssessments } from "./diagnosis.js";
import { EPISODE_COLUMNS } from "./episodes.js";
import { News2 } from "./news2.js";
import { Trends, lastDay } from "./trends.js";

// About four pages.
const MAX_STRIPS = 12;

async function load(id) {
  const patient = await get(`/patients/${id}`);
  const span = lastDay(patient);
  const [alerts, assessments] = await Promise.all([getAll("/alerts", { patient_id: id }), loadAssessments(id)]);
  return {
    patient,
    span,
    assessments,
    alerts: alerts.filter((alert) => !alert.ended_at || ms(alert.ended_at) >= span.start),
  };
}

export function Report({ me, path: [id] }) {
  const { data, error } = useLoad(() => load(id), [id]);
  useEffect(borrowLightTheme, []);
  if (!data) return html`<${Problem} error=${error} />`;
  const { patient, span, alerts, assessments } = data;
  const rhythms = alerts
    .filter((alert) => !alert.marked_false_at && (alert.beats_at.length || alert.priority === "high"))
    .sort((a, b) => PRIORITIES.indexOf(a.priority) - PRIORITIES.indexOf(b.priority));
  return html`<div class="report">
    <div class="row toolbar">
      <div>
        <h1>${patient.name}</h1>
        <p>${joined(identity(patient), patient.simulated && "Simulated patient")}</p>
        <p class="quiet">${moment(span.start)} to ${moment(span.end)} · Prepared for ${me.name}</p>
      </div>
      <span class="push row screen-only"><a href="#/patient/${id}">Back</a><button class="primary" onClick=${() => print()}>Print</button></span>
    </div>
    <${Trends} patient=${patient} />
    ${!patient.discharged_at && html`<${News2} patient=${patient} me=${me} />`}
    ${assessments.current.map((each) => html`<${Assessment} assessment=${each} />`)}
    <${Card} title="Episodes"><${Table} rows=${alerts} columns=${EPISODE_COLUMNS} empty="No alerts." /><//>
    ${rhythms.slice(0, MAX_STRIPS).map(
      (alert) =>
        html`<${Card} title=${html`<${Badge} alert=${alert} /> ${moment(alert.onset_at)}`} actions=${stateOf(alert)}>
          <p>${alert.reason}</p>
          <${AlertStrips} alert=${alert} count=${1} />
        <//>`,
    )}
    ${rhythms.length > MAX_STRIPS && html`<p>Strips are shown for the ${MAX_STRIPS} most urgent of ${rhythms.length} episodes.</p>`}
    <p class="quiet print-only">${DISCLAIMER}</p>
  </div>`;
}
