// The early warning score, and the observations that complete it.
import { get, send } from "../api.js";
import { Card, Form, Problem } from "../controls.js";
import { html, useLoad } from "../ui.js";
import { news2Text } from "../ward/tile.js";
import { joined, named } from "../words.js";

const REFRESH_MS = 5000;
const PARTS = {
  respiration_per_min: "Respiration",
  spo2_percent: "SpO₂",
  on_oxygen: "Oxygen",
  systolic_mmhg: "Systolic",
  pulse_bpm: "Pulse",
  consciousness: "Consciousness",
  temperature_c: "Temperature",
};
const ROUND = [
  { name: "respiration_per_min", label: "Respiration /min", type: "number", min: 0, max: 100 },
  { name: "on_oxygen", label: "On oxygen", type: "yes-no" },
  { name: "consciousness", label: "Consciousness", options: ["alert", "confusion", "voice", "pain", "unresponsive"] },
];
const SCALE = {
  name: "spo2_scale",
  label: "SpO₂ scale",
  options: [
    [1, "1: usual"],
    [2, "2: hypercapnic failure"],
  ],
};

const shown = (value) =>
  typeof value === "number" ? +value.toFixed(1) : named({ true: "yes", false: "no" }[value] ?? value);

export function News2({ patient, me, canEdit }) {
  const path = `/patients/${patient.id}`;
  const { data, error, reload } = useLoad(() => get(`${path}/news2`), [path], REFRESH_MS);
  const part = ([name, label], found = data.parts[name]) =>
    html`<div class="value">
      <small>${label}</small><span>${found ? shown(found.value) : "–"}</span>
      <small class=${found?.points ? "warn" : ""}>${found ? `Scores ${found.points}` : "Missing"}</small>
    </div>`;
  return html`<${Card} title=${joined(news2Text(data) || "NEWS2", data?.risk && `${named(data.risk.replace("_", " to "))} risk`)}>
    <${Problem} error=${error} />
    <div class="parts">${data && Object.entries(PARTS).map((entry) => part(entry))}</div>
    ${
      canEdit &&
      html`<${Form}
      fields=${me.role === "doctor" ? [...ROUND, SCALE] : ROUND}
      label="Enter observations"
      submit=${(round) => send("POST", `${path}/observations`, round).then(reload)}
    />`
    }
    <small>${data?.partial && "A partial score is a lower bound. "}NEWS2 © Royal College of Physicians 2017.</small>
  <//>`;
}
