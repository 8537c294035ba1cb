// Buttons, forms, dialogs and tables.
import { request } from "./api.js";
import { html, useEffect, useRef, useState } from "./ui.js";
import { named } from "./words.js";

export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message}</p>`;

function useAttempt() {
  const [state, setState] = useState({});
  const attempt = async (work) => {
    setState({ busy: true });
    try {
      await work();
      setState({ done: true });
    } catch (error) {
      setState({ error });
    }
  };
  return [state, attempt];
}

/** A button that waits for its work, and says why if that fails. */
export function Action({ run, ask, primary, children }) {
  const [{ busy, error }, attempt] = useAttempt();
  const click = () => !busy && (!ask || confirm(ask)) && attempt(run);
  return html`
    <button type="button" class=${primary && "primary"} aria-busy=${busy} onClick=${click}>${children}</button>
    <${Problem} error=${error} />
  `;
}

const YES_NO = [
  [true, "Yes"],
  [false, "No"],
];
const choicesOf = (field) =>
  field.type === "yes-no" ? YES_NO : field.options?.map((each) => (Array.isArray(each) ? each : [each, named(each)]));

function Field({ field, initial }) {
  const { name, label, type = "text", hint, options, ...attributes } = field;
  const choices = choicesOf(field);
  if (type === "checkbox") {
    return html`<label class="check"><input type="checkbox" name=${name} defaultChecked=${initial} />${label}</label>`;
  }
  let control = html`<input name=${name} type=${type} step="any" defaultValue=${initial ?? ""} ...${attributes} />`;
  if (type === "textarea") control = html`<textarea name=${name} rows="2" ...${attributes} />`;
  if (choices) {
    control = html`<select name=${name} ...${attributes}>
      <option value="">–</option>
      ${choices.map(([value, text], index) => html`<option value=${index} selected=${value === initial}>${text}</option>`)}
    </select>`;
  }
  return html`<label class=${type === "textarea" && "wide"}>
    <span>${label}</span>${control}${hint && html`<small>${hint}</small>`}
  </label>`;
}

function valueOf(field, control) {
  if (field.type === "checkbox") return control.checked;
  if (field.type === "file") return [...control.files];
  if (control.value === "") return null;
  return choicesOf(field)?.[control.value][0] ?? (field.type === "number" ? control.valueAsNumber : control.value);
}

/** An empty field is submitted as null. A form with no `initial` values is cleared after it is sent. */
export function Form({ fields, initial, submit, label, done = "Saved." }) {
  const [state, attempt] = useAttempt();
  const onSubmit = (event) => {
    event.preventDefault();
    const form = event.target;
    const values = Object.fromEntries(
      fields.map((each) => [each.name, valueOf(each, form.elements.namedItem(each.name))]),
    );
    if (state.busy) return;
    attempt(async () => {
      await submit(values);
      if (!initial) form.reset();
    });
  };
  return html`<form onSubmit=${onSubmit}>
    <div class="fields">
      ${fields.map((each) => html`<${Field} key=${each.name} field=${each} initial=${initial?.[each.name]} />`)}
    </div>
    <div class="row">
      <button class="primary" aria-busy=${state.busy}>${label}</button>
      <span class="quiet" role="status">${state.done && done}</span>
      <${Problem} error=${state.error} />
    </div>
  </form>`;
}

export function Dialog({ title, onClose, wide, children }) {
  const element = useRef();
  useEffect(() => element.current.showModal(), []);
  return html`<dialog ref=${element} class=${wide && "wide"} aria-labelledby="dialog-title" onClose=${onClose}>
    <header class="row">
      <h2 id="dialog-title">${title}</h2>
      <button class="push" onClick=${() => element.current.close()}>Close</button>
    </header>
    ${children}
  </dialog>`;
}

/** A button that opens a form, which closes once it is sent. */
export function FormButton({ title, primary, submit, children, ...form }) {
  const [open, setOpen] = useState(false);
  const send = async (values) => {
    await submit(values);
    setOpen(false);
  };
  return html`
    <button class=${primary && "primary"} onClick=${() => setOpen(true)}>${children}</button>
    ${
      open &&
      html`<${Dialog} title=${title} onClose=${() => setOpen(false)}><${Form} label="Save" submit=${send} ...${form} /><//>`
    }
  `;
}

export const Card = ({ title, actions, children }) =>
  html`<section class="card">
    <header class="row"><h2>${title}</h2><span class="push row">${actions}</span></header>
    ${children}
  </section>`;

/** `columns` maps each heading to what a row shows under it. */
export function Table({ rows, columns, empty }) {
  if (!rows) return html`<p class="quiet">Loading…</p>`;
  if (!rows.length) return html`<p class="quiet">${empty}</p>`;
  const cells = (row) => Object.values(columns).map((cell) => html`<td>${cell(row)}</td>`);
  return html`<div class="scroll">
    <table>
      <thead><tr>${Object.keys(columns).map((heading) => html`<th scope="col">${heading}</th>`)}</tr></thead>
      <tbody>${rows.map((row) => html`<tr key=${row.id ?? row.name}>${cells(row)}</tr>`)}</tbody>
    </table>
  </div>`;
}

export const Tabs = ({ tabs, current, base }) =>
  html`<nav class="tabs" aria-label="Sections">
    ${Object.entries(tabs).map(
      ([key, tab]) => html`<a href="#/${base}/${key}" aria-current=${key === current ? "page" : null}>${tab.title}</a>`,
    )}
  </nav>`;

/** A picture that needs the token. */
export function Picture({ path, alt }) {
  const [state, setState] = useState({});
  useEffect(() => {
    const loading = request("GET", path).then(async (response) => URL.createObjectURL(await response.blob()));
    loading.then(
      (url) => setState({ url }),
      (error) => setState({ error }),
    );
    return () => loading.then(URL.revokeObjectURL, () => {});
  }, [path]);
  return state.url ? html`<img src=${state.url} alt=${alt} />` : html`<${Problem} error=${state.error} />`;
}
