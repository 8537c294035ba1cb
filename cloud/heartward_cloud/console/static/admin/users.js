// Users, and the log of what they saw and changed.
import { download, get, getAll, send } from "../api.js";
import { Action, Card, FormButton, Problem, Table } from "../controls.js";
import { html, useLoad, useState } from "../ui.js";
import { moment, named } from "../words.js";
import { listed } from "./network.js";

export const NEW_PASSWORD = {
  type: "password",
  minlength: 12,
  autocomplete: "new-password",
  hint: "At least 12 characters.",
};
const USER = [
  { name: "role", label: "Role", required: true, options: ["nurse", "doctor", "admin", "patient"] },
  { name: "wards", label: "Wards", hint: "Separated by commas. None means all." },
  { name: "email", label: "Email", type: "email" },
  { name: "patient_id", label: "Patient id", hint: "For the patient role only." },
  { name: "password", label: "New password", ...NEW_PASSWORD },
];
const NAME = { name: "name", label: "User name", required: true, autocomplete: "off" };
const AUDIT = {
  When: (entry) => moment(entry.at),
  User: (entry) => entry.user,
  From: (entry) => entry.address,
  Action: (entry) => entry.action,
  Status: (entry) => entry.status,
  Patients: (entry) => entry.patient_ids.map((id) => html`<a href="#/patient/${id}">${id.slice(0, 6)}</a>${" "}`),
};

const bodyOf = ({ wards, password, ...rest }) => ({
  ...rest,
  wards: listed(wards).length ? listed(wards) : null,
  ...(password && { password }),
});

export function Users() {
  const { data, error, reload } = useLoad(() => getAll("/users"), []);
  const change = (user, body) => send("PATCH", `/users/${encodeURIComponent(user.name)}`, body).then(reload);
  const columns = {
    Name: (user) => user.name,
    Role: (user) => named(user.role),
    Wards: (user) => (user.role === "patient" ? "–" : (user.wards?.join(", ") ?? "All")),
    Email: (user) => user.email,
    State: (user) => (user.disabled ? "Disabled" : "Enabled"),
    Change: (user) =>
      html`<span class="row">
        <${FormButton} title=${user.name} fields=${USER} initial=${{ ...user, wards: user.wards?.join(", ") }} submit=${(values) => change(user, bodyOf(values))}>
          Edit
        <//>
        <${Action} run=${() => change(user, { disabled: !user.disabled })}>${user.disabled ? "Enable" : "Disable"}<//>
      </span>`,
  };
  const add = (values) => send("POST", "/users", bodyOf(values)).then(reload);
  return html`<${Card} title="Users" actions=${html`<${FormButton} title="Add a user" fields=${[NAME, ...USER]} submit=${add}>Add user<//>`}>
    <${Problem} error=${error} />
    <${Table} rows=${data} columns=${columns} />
  <//>`;
}

export function Audit() {
  const [cursor, setCursor] = useState(null);
  const { data, error } = useLoad(() => get("/audit", { cursor }), [cursor]);
  const actions = html`
    <${Action} run=${() => download("/false-alerts", {}, "false-alerts.zip")}>Export false alerts<//>
    ${cursor && html`<button onClick=${() => setCursor(null)}>Newest</button>`}
    ${data?.next && html`<button onClick=${() => setCursor(data.next)}>Older</button>`}
  `;
  return html`<${Card} title="Audit log" actions=${actions}>
    <${Problem} error=${error} />
    <${Table} rows=${data?.items} columns=${AUDIT} empty="Nothing yet." />
  <//>`;
}
