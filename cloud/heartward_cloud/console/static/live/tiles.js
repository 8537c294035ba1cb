// Fetches the values and the newest ECG of the tiles that are on screen, all in one request.
import { request } from "../api.js";
import { Store, sleep } from "../ui.js";
import { setServerTime } from "./clock.js";

const POLL_MS = 500;
const TIMEOUT_MS = 5000;
// The server's limits.
const MAX_TILES = 128;
const MAX_SECONDS = 20;

/** True while tiles are on screen but cannot be updated. */
export const tilesFailing = new Store(false);
const watchers = new Set();
let polling = false;

async function fetchFor(group) {
  const askedAt = performance.now();
  const seconds = Math.min(MAX_SECONDS, (askedAt - Math.min(...group.map((each) => each.askedAt)) + POLL_MS) / 1000);
  const query = { patient_id: group.map((each) => each.patientId), seconds: seconds.toFixed(1) };
  const body = await (await request("GET", "/live", { query, signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
  setServerTime(body.at);
  const tiles = new Map(body.tiles.map((tile) => [tile.patient_id, tile]));
  for (const watcher of group) {
    watcher.askedAt = askedAt;
    if (tiles.has(watcher.patientId)) watcher.onTile(tiles.get(watcher.patientId));
  }
}

async function poll() {
  polling = true;
  await sleep(0);
  while (watchers.size) {
    try {
      const all = [...watchers];
      while (all.length) await fetchFor(all.splice(0, MAX_TILES));
      tilesFailing.set(false);
    } catch {
      tilesFailing.set(true);
    }
    await sleep(POLL_MS);
  }
  tilesFailing.set(false);
  polling = false;
}

/** Call `onTile` with a patient's news until the returned function is called. Signal may come twice. */
export function watchTile(patientId, onTile) {
  const watcher = { patientId, onTile, askedAt: -Infinity };
  watchers.add(watcher);
  if (!polling) poll();
  return () => watchers.delete(watcher);
}
