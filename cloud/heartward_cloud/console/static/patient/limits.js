// A patient's own alert limits. The server holds each within bounds.
import { get, send } from "../api.js";
import { Action, Card, Form, Problem } from "../controls.js";
import { html, useLoad } from "../ui.js";

const LIMITS = Object.entries({
  extreme_bradycardia_bpm: "Extreme bradycardia, under /min",
  bradycardia_bpm: "Bradycardia, under /min",
  tachycardia_bpm: "Tachycardia, over /min",
  extreme_tachycardia_bpm: "Extreme tachycardia, over /min",
  severe_desaturation_percent: "Severe desaturation, under %",
  low_spo2_percent: "Low SpO₂, under %",
  severe_hypotension_mmhg: "Severe hypotension, systolic under",
  hypotension_mmhg: "Hypotension, systolic under",
  hypertension_mmhg: "Hypertension, systolic over",
  diastolic_hypertension_mmhg: "Hypertension, diastolic over",
  hypothermia_c: "Hypothermia, under °C",
  fever_c: "Fever, over °C",
}).map(([name, label]) => ({ name, label, type: "number", required: true }));

export function Limits({ patient, canEdit }) {
  const path = `/patients/${patient.id}/limits`;
  const { data, error, reload } = useLoad(() => get(path), [path]);
  const save = (limits) => send("PUT", path, limits).then(reload);
  const reset =
    canEdit && html`<${Action} ask="Return every limit to its default?" run=${() => save({})}>Use defaults<//>`;
  return html`<${Card} title="Alert limits" actions=${reset}>
    <p class="quiet">Asystole, ventricular fibrillation and ventricular tachycardia always alert.</p>
    <${Problem} error=${error} />
    ${
      data &&
      html`<fieldset disabled=${!canEdit}>
      <${Form} key=${JSON.stringify(data)} fields=${LIMITS} initial=${data} label="Save limits" submit=${save} />
    </fieldset>`
    }
  <//>`;
}
