// The alerts that this user should know of, kept true by the event stream.
import { get, request, send } from "../api.js";
import { Store, sleep } from "../ui.js";
import { createParser } from "../vendor/eventsource-parser.js";
import { PRIORITIES, ms } from "../words.js";
import { now, setServerTime } from "./clock.js";

// Two of the server's pings, which come every 5 s.
const SILENCE_MS = 11_000;
const RETRY_MS = 1000;
const EARLIER_COUNT = 30;

/** By id: all that need attention, and the latest that no longer do. */
export const alerts = new Store(new Map());
/** When the stream was lost, or null while it runs. */
export const lostAt = new Store(null);
/** The alerts that were raised while this screen was cut off. */
export const missed = new Set();
/** The alert whose details are open. */
export const opened = new Store(null);

export const isUnanswered = (alert) => alert.needs_attention && !alert.acknowledged_at;
export const isPaused = (alert) => Boolean(alert.paused_until) && ms(alert.paused_until) > now();
/** Lower is more urgent. */
export const rank = (alert) => PRIORITIES.indexOf(alert.priority) * 2 + (alert.acknowledged_at ? 1 : 0);
export const byRecency = (a, b) => ms(b.raised_at) - ms(a.raised_at);
export const byUrgency = (a, b) => rank(a) - rank(b) || byRecency(a, b);

let gap = null;

function take(changed, held = alerts.value) {
  const next = new Map(held);
  for (const alert of changed) {
    if (alert.version < (alerts.value.get(alert.id)?.version ?? 0)) next.set(alert.id, alerts.value.get(alert.id));
    else next.set(alert.id, alert);
    if (gap && ms(alert.raised_at) >= gap.from && ms(alert.raised_at) <= (gap.to ?? Infinity)) missed.add(alert.id);
    if (opened.value?.id === alert.id) opened.set(next.get(alert.id));
  }
  const over = [...next.values()].filter((alert) => !alert.needs_attention).sort(byRecency);
  for (const alert of over.slice(EARLIER_COUNT)) next.delete(alert.id);
  for (const id of missed) if (!next.has(id)) missed.delete(id);
  alerts.set(next);
}

export async function answer(alert, method, action, body) {
  take([await send(method, `/alerts/${alert.id}/${action}`, body)]);
}

function takeSnapshot(items) {
  take(
    items,
    [...alerts.value].filter(([, alert]) => !alert.needs_attention),
  );
  if (gap) gap.to ??= now();
  lostAt.set(null);
  // The stream may have been unable to resume, so what ended meanwhile is asked for.
  get("/alerts", { active: false, limit: EARLIER_COUNT }).then(
    (page) => take(page.items),
    () => {},
  );
}

/** Follow the stream until the returned function is called. */
export function followAlerts() {
  let following = true;
  let connection;
  let lastId = "";
  let heardAt = now();
  let watchdog;
  const onEvent = ({ event, id, data }) => {
    const body = JSON.parse(data);
    lastId = id ?? lastId;
    if (event === "ping") setServerTime(body.at);
    if (event === "alert") take([body]);
    if (event === "snapshot") takeSnapshot(body.items);
    heardAt = now();
  };
  const feedWatchdog = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => connection.abort(), SILENCE_MS);
  };
  const listen = async () => {
    connection = new AbortController();
    feedWatchdog();
    const response = await request("GET", "/events", {
      headers: { "Last-Event-ID": lastId },
      signal: connection.signal,
    });
    const parser = createParser({ onEvent });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      feedWatchdog();
      parser.feed(chunk.value);
    }
  };
  (async () => {
    while (following) {
      await listen().catch(() => {});
      if (following && lostAt.value === null) {
        gap = { from: heardAt };
        lostAt.set(now());
      }
      await sleep(RETRY_MS);
    }
  })();
  return () => {
    following = false;
    clearTimeout(watchdog);
    connection.abort();
    gap = null;
    alerts.set(new Map());
    opened.set(null);
    lostAt.set(null);
  };
}
