// Preact with templates, and the few hooks that every screen uses. Templates escape all text.
import { h } from "preact";
import { useEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";

export { useEffect, useRef, useState };
export const html = htm.bind(h);

/** A value that components can follow. */
export class Store {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  follow(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useStore(store) {
  const [, show] = useState(store.value);
  useEffect(() => {
    show(store.value);
    return store.follow(show);
  }, [store]);
  return store.value;
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Load when `keys` change, and again every `everyMs`. What was loaded for other keys is never shown. */
export function useLoad(load, keys, everyMs = 0) {
  const key = JSON.stringify(keys);
  const [state, setState] = useState({});
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    let wanted = true;
    (async () => {
      do {
        try {
          const data = await load();
          if (wanted) setState({ key, data });
        } catch (error) {
          if (wanted) setState((old) => ({ key, data: old.key === key ? old.data : undefined, error }));
        }
        await sleep(everyMs);
      } while (wanted && everyMs);
    })();
    return () => (wanted = false);
  }, [key, turn]);
  return { ...(state.key === key && state), reload: () => setTurn((count) => count + 1) };
}
