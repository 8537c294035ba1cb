// Who is admitted, and who has been.
import { get, send } from "../api.js";
import { Card, FormButton, Problem, Table } from "../controls.js";
import { AdmissionActions, AdmitButton } from "../patient/details.js";
import { html, useLoad, useState } from "../ui.js";
import { joined, moment, named, place } from "../words.js";

const REFRESH_MS = 5000;
const IMPORT = [
  {
    name: "files",
    label: "CSV file",
    type: "file",
    required: true,
    hint: "Columns: name, record number, birth date, sex, ward, bed.",
  },
  {
    name: "date_order",
    label: "Dates such as 03/04/1951",
    options: [
      ["dmy", "Day first"],
      ["mdy", "Month first"],
    ],
  },
];

async function importPatients({ files: [file], date_order }) {
  const plan = await send("POST", "/patient-imports", file, { date_order, dry_run: true });
  const question = joined(
    `Admit ${plan.admitted.length}?`,
    plan.skipped_lines.length && `${plan.skipped_lines.length} already admitted`,
    plan.ignored_columns.length && `Columns not read: ${plan.ignored_columns.join(", ")}`,
  );
  if (confirm(question)) await send("POST", "/patient-imports", file, { date_order });
}

export function Admissions({ me }) {
  const [query, setQuery] = useState({ admitted: true, search: "" });
  const { data, error, reload } = useLoad(() => get("/patients", query), [query], REFRESH_MS);
  const columns = {
    Name: (each) => html`<a href="#/patient/${each.id}">${each.name}</a>`,
    "Record number": (each) => each.record_number,
    Place: place,
    Admitted: (each) => moment(each.admitted_at),
    State: (each) => (each.discharged_at ? `Discharged ${moment(each.discharged_at)}` : named(each.monitoring)),
    Change: (each) =>
      !each.discharged_at &&
      html`<span class="row">
        <a href="#/patient/${each.id}/devices">Devices</a><${AdmissionActions} patient=${each} me=${me} reload=${reload} />
      </span>`,
  };
  const actions = html`
    <input type="search" aria-label="Search" placeholder="Name or record number" onInput=${({ target }) => setQuery({ ...query, search: target.value.trim() })} />
    <label class="check"><input type="checkbox" onChange=${({ target }) => setQuery({ ...query, admitted: !target.checked })} />Discharged</label>
    <${FormButton} title="Import patients" label="Import" fields=${IMPORT} submit=${(values) => importPatients(values).then(reload)}>Import<//>
    <${AdmitButton} me=${me} />
  `;
  return html`<${Card} title="Patients" actions=${actions}>
    <${Problem} error=${error} />
    <${Table} rows=${data?.items} columns=${columns} empty="Nobody found." />
    ${data?.next && html`<p class="quiet">There are more: search to narrow the list.</p>`}
  <//>`;
}
