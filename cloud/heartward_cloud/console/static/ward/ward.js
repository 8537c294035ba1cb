// The ward: a tile for each patient, the most urgent first.
import { get, getAll } from "../api.js";
import { Problem } from "../controls.js";
import { alerts, byUrgency, rank } from "../live/alerts.js";
import { AdmitButton } from "../patient/details.js";
import { html, useLoad, useState, useStore } from "../ui.js";
import { Tile } from "./tile.js";

const REFRESH_MS = 5000;
const WARD_KEY = "heartward.ward";
const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

/** The alerts that need attention, by patient, the most urgent first. */
export function useAlertsByPatient() {
  const current = [...useStore(alerts).values()].filter((alert) => alert.needs_attention).sort(byUrgency);
  return Map.groupBy(current, (alert) => alert.patient_id);
}

export function Ward({ me }) {
  const [search, setSearch] = useState("");
  const [chosenWard, setWard] = useState(localStorage.getItem(WARD_KEY) ?? "");
  const { data: patients, error } = useLoad(() => getAll("/patients"), [], REFRESH_MS);
  const wards = [...new Set(patients?.map((patient) => patient.ward).filter(Boolean))].sort(inOrder);
  const ward = wards.includes(chosenWard) ? chosenWard : "";
  const scores = useLoad(() => get("/news2", { ward }), [ward], REFRESH_MS);
  const news2 = new Map(scores.error ? [] : scores.data?.items.map((each) => [each.patient_id, each]));
  const byPatient = useAlertsByPatient();
  const urgency = ({ id }) => (byPatient.has(id) ? rank(byPatient.get(id)[0]) : Number.MAX_SAFE_INTEGER);
  const position = (patient) => `${patient.ward} ${patient.bed} ${patient.name}`;
  const matches = (patient) =>
    [patient.name, patient.record_number, patient.bed].some((text) =>
      text?.toLowerCase().includes(search.trim().toLowerCase()),
    );
  const shown = (patients ?? [])
    .filter((patient) => (!ward || patient.ward === ward) && matches(patient))
    .sort((a, b) => urgency(a) - urgency(b) || inOrder(position(a), position(b)));
  const chooseWard = ({ target }) => {
    localStorage.setItem(WARD_KEY, target.value);
    setWard(target.value);
  };
  return html`
    <div class="row toolbar">
      <input type="search" aria-label="Search" placeholder="Name, record number or bed" onInput=${(event) => setSearch(event.target.value)} />
      <select aria-label="Ward" value=${ward} onChange=${chooseWard}>
        <option value="">All wards</option>
        ${wards.map((each) => html`<option value=${each}>${each}</option>`)}
      </select>
      <span class="quiet">${patients && `${shown.length} of ${patients.length}`}</span>
      <span class="push">${me.role !== "patient" && html`<${AdmitButton} me=${me} />`}</span>
    </div>
    <${Problem} error=${!patients && error} />
    ${patients?.length === 0 && html`<p class="quiet">Nobody is admitted.</p>`}
    <div class="tiles">
      ${shown.map((each) => html`<${Tile} key=${each.id} patient=${each} alerts=${byPatient.get(each.id) ?? []} news2=${news2.get(each.id)} />`)}
    </div>
  `;
}
