// Dark or light: the system's choice until the user makes one.
import { Store } from "./ui.js";

const THEME_KEY = "heartward.theme";

export const theme = new Store();

function apply(name) {
  document.documentElement.dataset.theme = name;
  theme.set(name);
}

/** For paper. Gives the function that goes back. */
export function borrowLightTheme() {
  const before = theme.value;
  apply("light");
  return () => apply(before);
}

export function toggleTheme() {
  apply(theme.value === "dark" ? "light" : "dark");
  localStorage.setItem(THEME_KEY, theme.value);
}

apply(localStorage.getItem(THEME_KEY) ?? (matchMedia("(prefers-color-scheme: light)").matches ? "light" : "dark"));
