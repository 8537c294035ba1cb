// Running the ward: admissions for all staff, the network's health, and users and models for administrators.
import { Tabs } from "../controls.js";
import { html } from "../ui.js";
import { Admissions } from "./admissions.js";
import { Models } from "./models.js";
import { Devices, Gateways } from "./network.js";
import { Audit, Users } from "./users.js";

const STAFF_TABS = {
  patients: { title: "Patients", View: Admissions },
  devices: { title: "Devices", View: Devices },
  gateways: { title: "Gateways", View: Gateways },
};
const ADMIN_TABS = {
  ...STAFF_TABS,
  users: { title: "Users", View: Users },
  models: { title: "Models", View: Models },
  audit: { title: "Audit log", View: Audit },
};

export function Admin({ me, path: [tab] }) {
  const tabs = me.role === "admin" ? ADMIN_TABS : STAFF_TABS;
  const current = Object.hasOwn(tabs, tab) ? tab : "patients";
  return html`<${Tabs} tabs=${tabs} current=${current} base="admin" /><${tabs[current].View} me=${me} />`;
}
