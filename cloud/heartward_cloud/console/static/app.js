// The frame around every screen: signing in, the banners, navigation and the alert list.
import { render } from "preact";
import { Admin } from "./admin/admin.js";
import { NEW_PASSWORD } from "./admin/users.js";
import { AlertDialog } from "./alerts/dialog.js";
import { AlertPanel } from "./alerts/panel.js";
import { expired, get, send, signIn, signOut, token } from "./api.js";
import { Action, Form, FormButton } from "./controls.js";
import { followAlerts, lostAt } from "./live/alerts.js";
import { tick } from "./live/clock.js";
import { blocked } from "./live/sound.js";
import { tilesFailing } from "./live/tiles.js";
import { Patient } from "./patient/patient.js";
import { Report } from "./patient/report.js";
import { theme, toggleTheme } from "./theme.js";
import { Store, html, useEffect, useLoad, useStore } from "./ui.js";
import { Ward } from "./ward/ward.js";
import { DISCLAIMER, clockTime } from "./words.js";

const ME_REFRESH_MS = 5000;
const SCREENS = { ward: Ward, patient: Patient, report: Report, admin: Admin };
const SIGN_IN = [
  { name: "name", label: "Name", required: true, autocomplete: "username", autocapitalize: "none", autofocus: true },
  { name: "password", label: "Password", type: "password", required: true, autocomplete: "current-password" },
  { name: "screen", label: "This is a wall screen: stay signed in", type: "checkbox" },
];
const PASSWORD_CHANGE = [SIGN_IN[1], { name: "new_password", label: "New password", required: true, ...NEW_PASSWORD }];

// Its parts go into the API's paths, so only plain words count.
const pathNow = () =>
  location.hash
    .split("/")
    .slice(1)
    .filter((part) => /^[\w-]+$/.test(part));
const route = new Store(pathNow());
addEventListener("hashchange", () => route.set(pathNow()));

const Banner = ({ children }) => html`<div class="banner" role="alert">${children}</div>`;

function Banners() {
  const [lost, silent, frozen] = [useStore(lostAt), useStore(blocked), useStore(tilesFailing)];
  return html`<div class="banners">
    ${lost !== null && html`<${Banner}>Connection lost at ${clockTime(lost)}. This screen is not being updated. Reconnecting…<//>`}
    ${lost === null && frozen && html`<${Banner}>Live traces and values are not being updated.<//>`}
    ${silent && html`<${Banner}>The browser has blocked alert sounds. <button>Turn sound on</button><//>`}
  </div>`;
}

const Clock = () => html`<time>${clockTime(useStore(tick))}</time>`;
const Brand = () => html`<span class="brand"><img src="console/icon.svg" alt="" />Heartward</span>`;

function Header({ me, screen }) {
  const link = (name, title) => html`<a href="#/${name}" aria-current=${screen === name ? "page" : null}>${title}</a>`;
  return html`<header class="top row">
    <${Brand} />
    <nav class="tabs" aria-label="Main">${link("ward", "Ward")}${me.role !== "patient" && link("admin", "Manage")}</nav>
    <span class="push row">
      <${Clock} />
      <button onClick=${toggleTheme}>${useStore(theme) === "dark" ? "Light" : "Dark"}</button>
      <${FormButton} title="Change password" fields=${PASSWORD_CHANGE} submit=${(body) => send("PUT", "/me/password", body)}>${me.name}<//>
      <${Action} run=${signOut}>Sign out<//>
    </span>
  </header>`;
}

function Console() {
  const { data: me } = useLoad(() => get("/me"), [], ME_REFRESH_MS);
  const [name, ...path] = useStore(route);
  useEffect(followAlerts, []);
  const screen = Object.hasOwn(SCREENS, name) ? name : "ward";
  return html`
    <${Banners} />
    ${
      me &&
      html`
      <${Header} me=${me} screen=${screen} />
      <div class="split">
        <${AlertPanel} me=${me} />
        <main>
          <${SCREENS[screen]} me=${me} path=${path} />
          <footer class="quiet screen-only">${DISCLAIMER}</footer>
        </main>
      </div>
      <${AlertDialog} me=${me} />
    `
    }
  `;
}

const SignIn = () =>
  html`
    ${useStore(expired) && html`<${Banner}>You have been signed out. This screen is showing no alerts.<//>`}
    <main class="sign-in card"><${Brand} /><${Form} fields=${SIGN_IN} label="Sign in" done="" submit=${signIn} /></main>
  `;

const App = () => html`<${useStore(token) ? Console : SignIn} />`;

render(html`<${App} />`, document.body);
