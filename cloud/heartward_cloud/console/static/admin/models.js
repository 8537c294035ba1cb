// The models that the cloud serves: add one, run it in shadow, promote it and roll it back.
import { get, send } from "../api.js";
import { Action, Card, Dialog, FormButton, Problem, Table } from "../controls.js";
import { html, useLoad, useState } from "../ui.js";
import { duration, joined, moment, ms, named } from "../words.js";

const REFRESH_MS = 5000;
// Each model's title, what its shadow counts, and the patient's tab that shows it.
const MODELS = {
  ecg: { title: "ECG", unit: "beats", tab: "ecg" },
  twelve_lead: { title: "Twelve-lead", unit: "studies", tab: "diagnosis" },
  risk: { title: "Risk", unit: "records", tab: "diagnosis" },
  echo: { title: "Echo", unit: "studies", tab: "diagnosis" },
  echo_rcnn: { title: "Echo by Faster R-CNN", unit: "studies", tab: "diagnosis" },
};
const ZIP = [{ name: "files", label: "The model's folder, zipped", type: "file", accept: ".zip", required: true }];

function CardButton({ version }) {
  const [open, setOpen] = useState(false);
  return html`<button onClick=${() => setOpen(true)}>Card</button>
    ${
      open &&
      html`<${Dialog} wide title="Version ${version.version}" onClose=${() => setOpen(false)}>
        <pre class="scroll" tabindex="0">${version.card}</pre>
      <//>`
    }`;
}

function Shadow({ name, shadow }) {
  const [{ subject, cursor }, show] = useState({});
  const load = () => get(`/models/${name}/disagreements`, { subject, cursor, limit: 20 });
  const { data, error } = useLoad(load, [subject, cursor, shadow.started_at, shadow.disagreements]);
  const { unit, tab } = MODELS[name];
  const columns = {
    When: (each) => html`<a href="#/patient/${each.patient_id}/${tab}/${ms(each.start_at)}">${moment(each.start_at)}</a>`,
    For: (each) => each.end_at !== each.start_at && duration(ms(each.end_at) - ms(each.start_at)),
    Patient: (each) => each.patient_id.slice(0, 6),
    About: (each) => named(each.subject),
    [`Serving (${shadow.baseline})`]: (each) => each.serving,
    [`Candidate (${shadow.candidate})`]: (each) => each.candidate,
  };
  const tally = joined(
    `${shadow.running ? "Running" : "Stopped; ran"} since ${moment(shadow.started_at)}`,
    shadow.signal_s && `${duration(1000 * shadow.signal_s)} of ECG`,
    `${shadow.differing.toLocaleString()} of ${shadow.compared.toLocaleString()} ${unit} differ`,
  );
  const subjects = Object.entries(shadow.disagreements);
  return html`<h3>Shadow</h3>
    <p>${tally}</p>
    <${Problem} error=${shadow.problem ? { message: shadow.problem } : error} />
    <div class="row">
      ${
        subjects.length > 0 &&
        html`<select aria-label="Disagreements about" onChange=${(event) => show({ subject: event.target.value })}>
          <option value="">All disagreements</option>
          ${subjects.map(([key, count]) => html`<option key=${key} value=${key}>${named(key)} (${count})</option>`)}
        </select>`
      }
      ${cursor && html`<button onClick=${() => show({ subject })}>Newest</button>`}
      ${data?.next && html`<button onClick=${() => show({ subject, cursor: data.next })}>Older</button>`}
    </div>
    <${Table} rows=${data?.items} columns=${columns} empty="No disagreement." />`;
}

function Model({ model, reload }) {
  const { name, serving, shadow, rolls_back_to: earlier } = model;
  const { title } = MODELS[name];
  const act = (method, path, body) => send(method, `/models/${name}/${path}`, body).then(reload);
  const isServing = (version) => earlier !== null && version === serving;
  const inShadow = (version) => shadow?.running && shadow.candidate === version;
  const changes = ({ version }) => html`
    ${
      inShadow(version)
        ? html`<${Action} run=${() => act("DELETE", "shadow")}>Stop shadow<//>`
        : html`<${Action} run=${() => act("PUT", "shadow", { version })}>Run in shadow<//>
            <${Action} ask="Remove version ${version}?" run=${() => act("DELETE", `versions/${version}`)}>Remove<//>`
    }
    <${Action} ask="Use version ${version} for every patient?" run=${() => act("POST", "promotion", { version })}>Promote<//>
  `;
  const columns = {
    Version: (each) => each.version,
    State: (each) => (isServing(each.version) ? "Serving" : inShadow(each.version) ? "In shadow" : "Stored"),
    Added: (each) => joined(moment(each.added_at), each.added_by),
    "CPU against shipped": (each) => `${each.cost_ratio}×`,
    Change: (each) =>
      html`<span class="row">
        ${each.card && html`<${CardButton} version=${each} />`}${!isServing(each.version) && changes(each)}
      </span>`,
  };
  const actions = html`
    ${earlier && html`<${Action} ask="Go back to version ${earlier}?" run=${() => act("POST", "rollback")}>Roll back<//>`}
    <${FormButton} title="Add a version: ${title}" fields=${ZIP} label="Add" submit=${({ files }) => act("POST", "versions", files[0])}>
      Add version
    <//>
  `;
  const behind = model.workers.filter((each) => each.version !== serving);
  return html`<${Card} title=${title} actions=${actions}>
    <p>Serving ${serving}${earlier === null && ", as installed"}.</p>
    ${behind.map(({ worker, version, problem }) =>
      problem
        ? html`<${Problem} error=${{ message: `${worker} still runs ${version}: ${problem}` }} />`
        : html`<p class="quiet">${worker} still runs ${version}.</p>`,
    )}
    ${model.versions.length > 0 && html`<${Table} rows=${model.versions} columns=${columns} />`}
    ${shadow && html`<${Shadow} key=${shadow.started_at} name=${name} shadow=${shadow} />`}
  <//>`;
}

export function Models() {
  const { data, error, reload } = useLoad(() => get("/models"), [], REFRESH_MS);
  return html`<${Problem} error=${error} />
    ${data?.items.map((model) => html`<${Model} key=${model.name} model=${model} reload=${reload} />`)}`;
}
