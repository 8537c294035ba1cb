// Both stages' verdicts, the studies behind them, and the doctor's sign-off.
import { get, send } from "../api.js";
import { Card, Form, Picture, Problem, Table } from "../controls.js";
import { html, useLoad } from "../ui.js";
import { joined, moment, named, percent } from "../words.js";
import { RECORD } from "./record.js";
import { Uploads } from "./uploads.js";

const REFRESH_MS = 3000;
const KINDS = {
  verdict: { title: "Stage 1" },
  echo: {
    title: "Stage 2: echocardiogram",
    picture: (id) => `echo-studies/${id}/overlay`,
    alt: "The left ventricle, outlined",
  },
  twelve_lead: {
    title: "12-lead ECG",
    picture: (id) => `twelve-lead-studies/${id}/picture`,
    alt: "The leads and moments behind each finding",
  },
};
const SIGN_OFF = [
  {
    name: "decision",
    label: "Decision",
    required: true,
    options: [
      ["confirmed", "Confirm"],
      ["overruled", "Overrule"],
    ],
  },
  { name: "note", label: "Note (needed to overrule)", type: "textarea" },
];
const HISTORY = {
  When: (each) => moment(each.assessed_at),
  What: (each) => KINDS[each.kind].title,
  Verdict: (each) => named(each.verdict),
  Summary: (each) => each.summary,
  "Sign-off": ({ review }) => review && joined(`${named(review.decision)} by ${review.doctor}`, review.note),
};

/** The newest of each kind, and any other that still waits for a doctor. */
export async function loadAssessments(patientId) {
  const path = `/patients/${patientId}/assessments`;
  const [all, ...newest] = await Promise.all([
    get(path),
    ...Object.keys(KINDS).map((kind) => get(path, { kind, limit: 1 })),
  ]);
  const current = [...newest.flatMap((page) => page.items), ...all.items.filter((each) => each.needs_review)];
  return { current: [...new Map(current.map((each) => [each.id, each])).values()], all: all.items };
}

export function Assessment({ assessment, signOff }) {
  const { kind, verdict, probability, risk, review, study_id } = assessment;
  const { title, picture, alt } = KINDS[kind];
  const helpful = RECORD.find((field) => field.name === risk?.most_helpful_item);
  const reasons = assessment.reasons.filter(({ text }) => kind === "verdict" || !assessment.summary.includes(text));
  const models = Object.entries(assessment.model_versions).map((pair) => pair.join(" "));
  return html`<${Card} title=${title} actions=${html`<span class="quiet">${moment(assessment.assessed_at)}</span>`}>
    <div class="assessment" data-kind=${kind}>
      <div>
        <p class="reason">
          <span class="verdict ${verdict}">${named(verdict)}</span>
          ${assessment.simulated && html`<span class="verdict">Simulated study</span>`}
          ${kind !== "verdict" && assessment.summary}
        </p>
        <ul class="reasons">${reasons.map((reason) => html`<li>${reason.text}</li>`)}</ul>
        ${probability !== null && html`<p>${percent(probability)} probability of ${assessment.probability_of.replaceAll("_", " ")}.</p>`}
        ${helpful && html`<p>Most helpful missing item: ${helpful.label}.</p>`}
        <small>${models.length > 0 && `Models: ${models.join(", ")}`}</small>
        ${review && html`<p class="comment"><small>${named(review.decision)} by ${review.doctor}, ${moment(review.reviewed_at)}</small>${review.note}</p>`}
        ${assessment.needs_review && html`<p class="warn">Waiting for a doctor to confirm or overrule.</p>`}
        ${assessment.needs_review && signOff && html`<${Form} fields=${SIGN_OFF} label="Sign off" submit=${signOff} />`}
      </div>
      ${picture && study_id && html`<${Picture} path="/patients/${assessment.patient_id}/${picture(study_id)}" alt=${alt} />`}
    </div>
  <//>`;
}

export function Diagnosis({ patient, me, canEdit }) {
  const { data, error, reload } = useLoad(() => loadAssessments(patient.id), [patient.id], REFRESH_MS);
  const signOff = ({ id }) =>
    me.role === "doctor" &&
    ((body) => send("POST", `/patients/${patient.id}/assessments/${id}/review`, body).then(reload));
  return html`
    <${Problem} error=${error} />
    ${data?.current.map((each) => html`<${Assessment} key=${each.id} assessment=${each} signOff=${signOff(each)} />`)}
    <${Uploads} patient=${patient} canEdit=${canEdit} />
    <${Card} title="History"><${Table} rows=${data?.all} columns=${HISTORY} empty="Not assessed yet." /><//>
  `;
}
