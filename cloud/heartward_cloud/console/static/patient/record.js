// The clinical record that the risk model reads.
import { get, send } from "../api.js";
import { Card, Form, Problem } from "../controls.js";
import { html, useLoad } from "../ui.js";
import { moment } from "../words.js";

export const RECORD = [
  { name: "heart_disease_suspected", label: "Heart disease suspected", type: "yes-no", required: true },
  { name: "age_years", label: "Age, years", type: "number", hint: "By default from the date of birth." },
  { name: "sex", label: "Sex", options: ["female", "male"] },
  { name: "chest_pain", label: "Chest pain", options: ["typical", "atypical", "non_anginal", "none"] },
  { name: "resting_systolic_mmhg", label: "Resting systolic, mmHg", type: "number", hint: "By default from the cuff." },
  { name: "cholesterol_mg_dl", label: "Cholesterol, mg/dL", type: "number" },
  { name: "fasting_glucose_over_120", label: "Fasting glucose over 120 mg/dL", type: "yes-no" },
  { name: "resting_ecg", label: "Resting ECG", options: ["normal", "st_t_abnormality", "hypertrophy"] },
  { name: "exercise_max_heart_rate_bpm", label: "Exercise: top heart rate", type: "number" },
  { name: "exercise_angina", label: "Exercise: angina", type: "yes-no" },
  { name: "exercise_st_depression_mm", label: "Exercise: ST depression, mm", type: "number" },
  { name: "exercise_st_slope", label: "Exercise: ST slope", options: ["up", "flat", "down"] },
  { name: "fluoroscopy_vessels", label: "Vessels on fluoroscopy", type: "number", min: 0, max: 3, step: 1 },
  { name: "thallium", label: "Thallium scan", options: ["normal", "fixed_defect", "reversible_defect"] },
];

export function ClinicalRecord({ patient, canEdit }) {
  const path = `/patients/${patient.id}/clinical-record`;
  const { data, error, reload } = useLoad(() => get(path), [path]);
  const entered =
    data?.recorded_at && html`<span class="quiet">Entered by ${data.recorded_by}, ${moment(data.recorded_at)}</span>`;
  return html`<${Card} title="Clinical record" actions=${entered}>
    <p class="quiet">The risk model runs only where heart disease is suspected. Leave out what is not known.</p>
    <${Problem} error=${error} />
    ${
      data &&
      html`<fieldset disabled=${!canEdit}>
      <${Form} fields=${RECORD} initial=${data.record ?? {}} label="Save record" submit=${(record) => send("PUT", path, record).then(reload)} />
    </fieldset>`
    }
  <//>`;
}
