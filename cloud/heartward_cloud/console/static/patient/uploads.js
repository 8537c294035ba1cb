// Uploading echo and 12-lead studies, and how each has fared.
import { get, send } from "../api.js";
import { Card, FormButton, Problem, Table } from "../controls.js";
import { html, useLoad } from "../ui.js";
import { iso, joined, moment, ms, named } from "../words.js";

const REFRESH_MS = 2000;
const SHARED = [
  { name: "acquired_at", label: "Taken at", type: "datetime-local", hint: "By default the file's own date, or now." },
];
const STUDIES = {
  "echo-studies": {
    name: "echo",
    fields: [
      {
        name: "a4c",
        label: "Four-chamber view",
        type: "file",
        multiple: true,
        hint: "A loop, or at least two frames.",
      },
      { name: "a2c", label: "Two-chamber view", type: "file", multiple: true, hint: "One view is enough." },
      ...SHARED,
    ],
  },
  "twelve-lead-studies": {
    name: "12-lead ECG",
    fields: [
      {
        name: "file",
        label: "File",
        type: "file",
        multiple: true,
        required: true,
        hint: "DICOM, CSV, or a .hea with its .dat.",
      },
      { name: "sample_rate_hz", label: "Sample rate, Hz", type: "number", hint: "If the file does not say." },
      {
        name: "unit",
        label: "Unit",
        options: [
          ["mV", "mV"],
          ["uV", "µV"],
        ],
        hint: "If the file does not say.",
      },
      ...SHARED,
    ],
  },
};
const COLUMNS = {
  Study: (study) => (study.kind === "echo" ? "Echo" : "12-lead"),
  Taken: (study) => moment(study.acquired_at),
  "Uploaded by": (study) => study.uploaded_by,
  State: (study) => html`<span class=${study.cause ? "warn" : ""}>${joined(named(study.status), study.cause)}</span>`,
};

async function upload(path, { acquired_at, ...values }) {
  const form = new FormData();
  for (const [name, value] of Object.entries({ ...values, acquired_at: acquired_at && iso(acquired_at) })) {
    for (const each of [value ?? []].flat()) form.append(name, each);
  }
  try {
    await send("POST", path, form);
  } catch (error) {
    const isIdentity = error.status === 409 && error.message.includes("identity_confirmed");
    if (!isIdentity || !confirm(`${error.message}\n\nHave you checked that this study is this patient's?`)) throw error;
    form.append("identity_confirmed", true);
    await send("POST", path, form);
  }
}

export function Uploads({ patient, canEdit }) {
  const pathOf = (route) => `/patients/${patient.id}/${route}`;
  const load = async () =>
    (await Promise.all(Object.keys(STUDIES).map((route) => get(pathOf(route))))).flatMap((page) => page.items);
  const { data, error, reload } = useLoad(load, [patient.id], REFRESH_MS);
  const buttons = Object.entries(STUDIES).map(
    ([route, { name, fields }]) =>
      html`<${FormButton} title="Upload ${name} for ${patient.name}" label="Upload" fields=${fields} submit=${(values) => upload(pathOf(route), values).then(reload)}>
        Upload ${name}
      <//>`,
  );
  return html`<${Card} title="Studies" actions=${canEdit && buttons}>
    <${Problem} error=${error} />
    <${Table} rows=${data?.toSorted((a, b) => ms(b.uploaded_at) - ms(a.uploaded_at))} columns=${COLUMNS} empty="None on file." />
  <//>`;
}
