// The devices that a patient wears, and has worn.
import { get, getAll, send } from "../api.js";
import { Action, Card, Form, Problem, Table } from "../controls.js";
import { html, useLoad } from "../ui.js";
import { iso, moment, named } from "../words.js";

const REFRESH_MS = 5000;

function Assign({ assign }) {
  const { data, error } = useLoad(() => getAll("/devices"), []);
  const free = data?.filter((device) => !device.assigned && !device.revoked_at);
  if (!free) return html`<${Problem} error=${error} />`;
  if (!free.length) return html`<p class="quiet">No device is free. An administrator can enrol more.</p>`;
  const fields = [
    {
      name: "device_id",
      label: "Device",
      required: true,
      options: free.map((each) => [each.id, `${each.id} (${named(each.kind)})`]),
    },
    { name: "start_at", label: "Worn since", type: "datetime-local", hint: "By default now." },
  ];
  const submit = ({ device_id, start_at }) => assign({ device_id, start_at: start_at && iso(start_at) });
  return html`<${Form} fields=${fields} label="Assign" done="Assigned." submit=${submit} />`;
}

export function Devices({ patient, canEdit }) {
  const path = `/patients/${patient.id}/assignments`;
  const { data, error, reload } = useLoad(() => get(path), [path], REFRESH_MS);
  const actions = (each) =>
    html`<span class="row">
      ${!each.end_at && html`<${Action} ask="Take ${each.device_id} off?" run=${() => send("POST", `${path}/${each.id}/end`).then(reload)}>Take off<//>`}
      <${Action}
        ask="Was ${each.device_id} never on this patient? Its samples leave this record, and are kept unassigned."
        run=${() => send("DELETE", `${path}/${each.id}`).then(reload)}
      >Wrong patient<//>
    </span>`;
  const columns = {
    Device: (each) => each.device_id,
    From: (each) => moment(each.start_at),
    Until: (each) => (each.end_at ? moment(each.end_at) : "Worn now"),
    ...(canEdit && { Change: actions }),
  };
  return html`<${Card} title="Devices">
    <${Problem} error=${error} />
    <${Table} rows=${data?.items.toReversed()} columns=${columns} empty="No device has been assigned." />
    ${canEdit && html`<${Assign} assign=${(body) => send("POST", path, body).then(reload)} />`}
  <//>`;
}
