// Gateways and devices: their health, which joins which, and their credentials.
import { getAll, save, send } from "../api.js";
import { Action, Card, FormButton, Problem, Table } from "../controls.js";
import { now } from "../live/clock.js";
import { html, useLoad } from "../ui.js";
import { duration, joined, ms, named } from "../words.js";

const REFRESH_MS = 3000;
const SITE = { name: "site", label: "Site", required: true };
const NEW_GATEWAY = [
  { name: "id", label: "Id", required: true },
  SITE,
  { name: "ward_hosts", label: "Names that devices dial", hint: "Separated by commas." },
];
const NEW_DEVICE = [
  { name: "id", label: "Id", required: true },
  { name: "kind", label: "Kind", required: true, options: ["ecg", "spo2", "pressure", "temperature", "heart_rate"] },
  SITE,
  { name: "interval_s", label: "Reports every, s", type: "number", hint: "By default as its kind does." },
  { name: "gateways", label: "Gateways", hint: "mqtts:// addresses, separated by commas." },
];

export const listed = (text) =>
  text
    ?.split(",")
    .map((each) => each.trim())
    .filter(Boolean) ?? [];
const figure = (value, unit) => (value === null ? "–" : `${Math.round(value)}${unit}`);
const ago = (time) => (time ? `${duration(now() - ms(time))} ago` : "Never");

/** The credential is shown only once, so it is saved as a file at once. */
function Enrol({ path, what, fields, list, reload }) {
  const enrol = async (values) => {
    const credential = await send("POST", path, { ...values, [list]: listed(values[list]) });
    save(new Blob([JSON.stringify(credential, null, 2)]), `${values.id}.json`);
    reload();
  };
  return html`<${FormButton} title="Enrol a ${what}" label="Enrol and download" fields=${fields} initial=${{ site: "main" }} submit=${enrol}>
    Enrol
  <//>`;
}

const Revoke = ({ path, sender, reload }) =>
  !sender.revoked_at &&
  html`<${Action} ask="Revoke ${sender.id}? It is disconnected at once." run=${() => send("DELETE", `${path}/${sender.id}`).then(reload)}>
    Revoke
  <//>`;

function Gateway({ gateway, actions }) {
  const state = gateway.revoked_at ? "revoked" : gateway.online ? "online" : "offline";
  const figures = {
    Reported: ago(gateway.reported_at),
    "Round trip": figure(gateway.round_trip_ms, " ms"),
    Backlog: figure(gateway.backlog_frames, " frames"),
    Outbox: figure(gateway.outbox_used_percent, "%"),
    Battery: figure(gateway.battery_percent, "%"),
    Lost: figure(gateway.lost_frames, " frames"),
  };
  return html`<li class="gateway ${state}">
    <div class="row">
      <strong>${gateway.id}</strong><span class="quiet">site ${gateway.site}</span>
      <span class="verdict ${state}">${named(state)}</span>
      <span class="warn">${joined(...gateway.faults.map(named))}</span>
      <span class="push">${actions}</span>
    </div>
    <div class="parts">
      ${Object.entries(figures).map(([label, text]) => html`<div class="value"><small>${label}</small>${text}</div>`)}
    </div>
    <ul class="nodes" aria-label="Devices joined to ${gateway.id}">
      ${gateway.nodes.map((node) => html`<li>${node.device_id} <small>link ${figure(node.link_quality_percent, "%")}</small></li>`)}
    </ul>
  </li>`;
}

export function Gateways({ me }) {
  const { data, error, reload } = useLoad(() => getAll("/gateways"), [], REFRESH_MS);
  const isAdmin = me.role === "admin";
  const shared = { path: "/gateways", reload };
  return html`<${Card} title="Gateways" actions=${isAdmin && html`<${Enrol} what="gateway" fields=${NEW_GATEWAY} list="ward_hosts" ...${shared} />`}>
    <${Problem} error=${error} />
    <ul class="topology">
      ${data?.map((each) => html`<${Gateway} key=${each.id} gateway=${each} actions=${isAdmin && html`<${Revoke} sender=${each} ...${shared} />`} />`)}
    </ul>
  <//>`;
}

export function Devices({ me }) {
  const { data, error, reload } = useLoad(() => getAll("/devices"), [], REFRESH_MS);
  const isAdmin = me.role === "admin";
  const shared = { path: "/devices", reload };
  const wearer = (each) =>
    each.patient_id ? html`<a href="#/patient/${each.patient_id}/devices">Worn</a>` : each.assigned ? "Worn" : "Free";
  const columns = {
    Device: (each) => each.id,
    Kind: (each) => named(each.kind),
    Site: (each) => each.site,
    State: (each) => (each.revoked_at ? "Revoked" : wearer(each)),
    "Last reading": (each) => ago(each.last_seen_at),
    Battery: (each) => figure(each.battery_percent, "%"),
    Faults: (each) => html`<span class="warn">${joined(...each.faults.map(named))}</span>`,
    ...(isAdmin && { Change: (each) => html`<${Revoke} sender=${each} ...${shared} />` }),
  };
  return html`<${Card} title="Devices" actions=${isAdmin && html`<${Enrol} what="device" fields=${NEW_DEVICE} list="gateways" ...${shared} />`}>
    <${Problem} error=${error} />
    <${Table} rows=${data} columns=${columns} empty="No device is enrolled." />
  <//>`;
}
