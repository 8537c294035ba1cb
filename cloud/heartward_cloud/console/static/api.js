// Calls to the REST API, and the session that they carry.
import { Store } from "./ui.js";

const TOKEN_KEY = "heartward.token";
const PAGE_SIZE = 1000;

export const token = new Store(sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY));
/** True once a session has ended by itself, which leaves a screen unwatched. */
export const expired = new Store(false);

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

function urlOf(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value === null || value === undefined || value === "" ? [] : [[name, value]])),
  );
  return `api/v1${path}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}

function forgetSession() {
  sessionStorage.removeItem(TOKEN_KEY);
  localStorage.removeItem(TOKEN_KEY);
  token.set(null);
}

/** A plain object as `body` goes as JSON; a file or a form goes as it is. */
export async function request(method, path, { query, body, headers, signal } = {}) {
  const isJson = body?.constructor === Object;
  const sentToken = token.value;
  const response = await fetch(urlOf(path, query), {
    method,
    signal,
    cache: "no-store",
    body: isJson ? JSON.stringify(body) : body,
    headers: {
      ...(sentToken && { Authorization: `Bearer ${sentToken}` }),
      ...(isJson && { "Content-Type": "application/json" }),
      ...headers,
    },
  }).catch(() => {
    throw new ApiError(0, "Heartward cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401 && sentToken && sentToken === token.value) {
    expired.set(true);
    forgetSession();
  }
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.error?.message ?? `The server answered ${response.status}.`);
}

export async function send(method, path, body, query) {
  const response = await request(method, path, { body, query });
  return response.status === 204 ? null : response.json();
}

export const get = (path, query) => send("GET", path, undefined, query);

export async function getAll(path, query) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, limit: PAGE_SIZE, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}

export async function download(path, query, name) {
  save(await (await request("GET", path, { query })).blob(), name);
}

/** Only a wall screen's token outlives its tab. */
export async function signIn({ name, password, screen }) {
  const session = await send("POST", "/sessions", { name, password, screen });
  (screen ? localStorage : sessionStorage).setItem(TOKEN_KEY, session.token);
  expired.set(false);
  token.set(session.token);
}

export async function signOut() {
  await send("DELETE", "/sessions/current").finally(forgetSession);
}
