// Admitting a patient, and what staff can do to an admission.
import { send } from "../api.js";
import { Action, FormButton } from "../controls.js";
import { html } from "../ui.js";

const DETAILS = [
  { name: "name", label: "Name", required: true },
  { name: "record_number", label: "Record number" },
  { name: "birth_date", label: "Date of birth", type: "date" },
  { name: "sex", label: "Sex", options: ["female", "male", "other"] },
  { name: "ward", label: "Ward" },
  { name: "bed", label: "Bed" },
];
const STANDBY = [
  {
    name: "minutes",
    label: "Minutes",
    type: "number",
    min: 1,
    max: 240,
    required: true,
    hint: "Technical alerts return after this.",
  },
];

export function AdmitButton({ me }) {
  const admit = async (details) => {
    const patient = await send("POST", "/patients", details);
    location.hash = `#/patient/${patient.id}/devices`;
  };
  return html`<${FormButton} title="Admit a patient" label="Admit" fields=${DETAILS} initial=${{ ward: me.wards?.[0] }} submit=${admit}>
    Admit
  <//>`;
}

export function AdmissionActions({ patient, me, reload }) {
  const change = (method, path) => (body) => send(method, `/patients/${patient.id}${path}`, body).then(reload);
  return html`
    <${FormButton} title="Details" fields=${DETAILS} initial=${patient} submit=${change("PATCH", "")}>Edit<//>
    ${
      patient.standby_until
        ? html`<${Action} primary run=${change("DELETE", "/standby")}>End standby<//>`
        : html`<${FormButton} title="Standby" label="Start" fields=${STANDBY} initial=${{ minutes: 30 }} submit=${change("PUT", "/standby")}>
          Standby
        <//>`
    }
    ${
      me.role === "doctor" &&
      html`<${Action} run=${() => change("PUT", "/known-af")({ known: !patient.known_af })}>
      ${patient.known_af ? "Sound AF again" : "Mark AF as known"}
    <//>`
    }
    <${Action} ask="Discharge ${patient.name}? Monitoring stops and their devices are freed." run=${change("POST", "/discharge")}>
      Discharge
    <//>
  `;
}
