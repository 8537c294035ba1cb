// One patient: who they are, their live tile, and a tab for each kind of record.
import { get } from "../api.js";
import { Problem, Tabs } from "../controls.js";
import { html, useLoad } from "../ui.js";
import { Tile } from "../ward/tile.js";
import { useAlertsByPatient } from "../ward/ward.js";
import { identity, joined, moment } from "../words.js";
import { AdmissionActions } from "./details.js";
import { Devices } from "./devices.js";
import { Diagnosis } from "./diagnosis.js";
import { Episodes } from "./episodes.js";
import { Limits } from "./limits.js";
import { News2 } from "./news2.js";
import { ClinicalRecord } from "./record.js";
import { Review } from "./review.js";
import { Trends } from "./trends.js";

const REFRESH_MS = 5000;
const Overview = (props) => html`<${Trends} ...${props} /><${News2} ...${props} />`;
const TABS = {
  overview: { title: "Trends", View: Overview },
  ecg: { title: "ECG", View: Review },
  episodes: { title: "Episodes", View: Episodes },
  diagnosis: { title: "Diagnosis", View: Diagnosis },
  record: { title: "Clinical record", View: ClinicalRecord },
  limits: { title: "Limits", View: Limits },
  devices: { title: "Devices", View: Devices },
};

export function Patient({ me, path: [id, tab, detail] }) {
  const { data: patient, error, reload } = useLoad(() => get(`/patients/${id}`), [id], REFRESH_MS);
  const alerts = useAlertsByPatient().get(id) ?? [];
  if (!patient) return html`<${Problem} error=${error} />`;
  const current = Object.hasOwn(TABS, tab) ? tab : "overview";
  const canEdit = me.role !== "patient" && !patient.discharged_at;
  return html`
    <div class="row toolbar">
      <div>
        <h1>${patient.name}</h1>
        <span class="quiet">
          ${joined(identity(patient), patient.known_af && "Known AF", patient.discharged_at && `Discharged ${moment(patient.discharged_at)}`)}
        </span>
      </div>
      <span class="push row">
        ${canEdit && html`<${AdmissionActions} patient=${patient} me=${me} reload=${reload} />`}
        <a href="#/report/${id}">Report</a>
      </span>
    </div>
    ${!patient.discharged_at && html`<div class="single"><${Tile} key=${id} patient=${patient} alerts=${alerts} /></div>`}
    <${Tabs} tabs=${TABS} current=${current} base="patient/${id}" />
    <${TABS[current].View} key=${id + detail} patient=${patient} me=${me} canEdit=${canEdit} detail=${detail} />
  `;
}
