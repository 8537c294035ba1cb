// The server's time, so that a screen with a wrong clock still tells stale from fresh.
import { Store } from "../ui.js";

let offsetMs = 0;

export const now = () => Date.now() + offsetMs;
export const setServerTime = (time) => (offsetMs = new Date(time).getTime() - Date.now());

/** Changes each second. */
export const tick = new Store(now());
setInterval(() => tick.set(now()), 1000);
