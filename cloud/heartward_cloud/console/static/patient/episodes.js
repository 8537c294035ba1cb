// A patient's alerts, past and present.
import { Badge, stateOf } from "../alerts/parts.js";
import { get } from "../api.js";
import { Card, Problem, Table } from "../controls.js";
import { opened } from "../live/alerts.js";
import { html, useLoad, useState } from "../ui.js";
import { moment } from "../words.js";

const REFRESH_MS = 3000;

export const EPISODE_COLUMNS = {
  Began: (alert) => moment(alert.onset_at),
  Alert: (alert) => html`<button class="plain" onClick=${() => opened.set(alert)}><${Badge} alert=${alert} /></button>`,
  Reason: (alert) => alert.reason,
  State: stateOf,
};

export function Episodes({ patient }) {
  const [cursors, setCursors] = useState([]);
  const query = { patient_id: patient.id, cursor: cursors.at(-1) };
  const { data, error } = useLoad(() => get("/alerts", query), [query], REFRESH_MS);
  const actions = html`
    ${cursors.length > 0 && html`<button onClick=${() => setCursors(cursors.slice(0, -1))}>Newer</button>`}
    ${data?.next && html`<button onClick=${() => setCursors([...cursors, data.next])}>Older</button>`}
  `;
  return html`<${Card} title="Episodes" actions=${actions}>
    <${Problem} error=${error} />
    <${Table} rows=${data?.items} columns=${EPISODE_COLUMNS} empty="No alerts." />
  <//>`;
}
