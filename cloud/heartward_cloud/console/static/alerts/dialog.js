// One alert in full: its reason, its strip, and what can be done about it.
import { Action, Dialog, Form } from "../controls.js";
import { answer, isPaused, isUnanswered, opened } from "../live/alerts.js";
import { tick } from "../live/clock.js";
import { html, useStore } from "../ui.js";
import { identity, joined, moment, ms, subjectOf } from "../words.js";
import { Acknowledge, AlertStrips, Badge, stateOf } from "./parts.js";

const PAUSE_S = 120;
const COMMENT = [{ name: "text", label: "Comment", type: "textarea", required: true }];

function Answers({ alert }) {
  const toggle = (on, action, body) => () => answer(alert, on ? "DELETE" : "PUT", action, on ? undefined : body);
  return html`
    <${Acknowledge} primary alert=${alert} />
    ${
      isUnanswered(alert) &&
      html`<${Action} run=${toggle(isPaused(alert), "pause", { seconds: PAUSE_S })}>
      ${isPaused(alert) ? "Resume sound" : `Pause sound ${PAUSE_S / 60} min`}
    <//>`
    }
    ${
      alert.patient_id &&
      html`<${Action} run=${toggle(alert.marked_false_at, "false")}>${alert.marked_false_at ? "Unmark false" : "Mark false"}<//>`
    }
    ${
      !alert.ended_at &&
      html`<${Action} ask="End this alert? It comes back if its cause is still there." run=${() => answer(alert, "POST", "end")}>
      End
    <//>`
    }
  `;
}

export function AlertDialog({ me }) {
  const alert = useStore(opened);
  useStore(tick);
  if (!alert) return null;
  const close = () => opened.set(null);
  const isStaff = me.role !== "patient";
  const patientUrl = `#/patient/${alert.patient_id}`;
  return html`<${Dialog} key=${alert.id} wide title=${html`<${Badge} alert=${alert} /> ${subjectOf(alert)}`} onClose=${close}>
    ${alert.patient && html`<p class="quiet">${identity(alert.patient)}</p>`}
    <p class="reason">${alert.reason}</p>
    <p class="quiet">
      ${joined(`Began ${moment(alert.onset_at)}`, stateOf(alert), alert.escalated_to.length && `Sent to ${alert.escalated_to.join(", ")}`)}
    </p>
    ${alert.patient_id && html`<${AlertStrips} alert=${alert} />`}
    <div class="row">
      ${isStaff && html`<${Answers} alert=${alert} />`}
      ${
        alert.patient_id &&
        html`<span class="push row">
        <a href="${patientUrl}/ecg/${ms(alert.onset_at)}" onClick=${close}>Review ECG</a>
        <a href="${patientUrl}/diagnosis" onClick=${close}>Diagnosis</a>
        <a href=${patientUrl} onClick=${close}>Patient</a>
      </span>`
      }
    </div>
    ${alert.comments.map((each) => html`<p class="comment"><small>${each.by}, ${moment(each.at)}</small>${each.text}</p>`)}
    ${isStaff && html`<${Form} fields=${COMMENT} label="Add comment" done="" submit=${(body) => answer(alert, "POST", "comments", body)} />`}
  <//>`;
}
