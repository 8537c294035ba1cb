// Tones by priority. Bursts of 10, 3 and 1 pulses follow the pattern of medical alarms.
import { expired } from "../api.js";
import { Store } from "../ui.js";
import { PRIORITIES } from "../words.js";
import { alerts, isPaused, isUnanswered, lostAt } from "./alerts.js";
import { tick } from "./clock.js";

const TONES = {
  high: { hz: 880, pulsesS: [0, 0.2, 0.4, 0.8, 1, 2, 2.2, 2.4, 2.8, 3], repeatS: 7 },
  lost: { hz: 523, pulsesS: [0, 0.5], repeatS: 5 },
  medium: { hz: 660, pulsesS: [0, 0.3, 0.6], repeatS: 20 },
  low: { hz: 440, pulsesS: [0], repeatS: 120 },
};
const PULSE_S = 0.15;
const VOLUME = 0.35;

const audio = new AudioContext();
/** Browsers keep a page silent until someone has touched it. */
export const blocked = new Store(audio.state !== "running");
audio.addEventListener("statechange", () => blocked.set(audio.state !== "running"));
for (const touch of ["click", "keydown"]) addEventListener(touch, () => audio.resume());

let playing = { tone: null, causes: [], nextS: 0, stop() {} };

function burst({ hz, pulsesS }) {
  const oscillator = new OscillatorNode(audio, { type: "triangle", frequency: hz });
  const gain = new GainNode(audio, { gain: 0 });
  for (const offsetS of pulsesS) {
    gain.gain.setTargetAtTime(VOLUME, audio.currentTime + offsetS, 0.008);
    gain.gain.setTargetAtTime(0, audio.currentTime + offsetS + PULSE_S, 0.008);
  }
  oscillator.connect(gain).connect(audio.destination);
  oscillator.start();
  oscillator.stop(audio.currentTime + pulsesS.at(-1) + 2 * PULSE_S);
  return () => gain.disconnect();
}

function update() {
  const sounding = [...alerts.value.values()].filter((alert) => isUnanswered(alert) && !isPaused(alert));
  const worst = PRIORITIES.find((priority) => sounding.some((alert) => alert.priority === priority));
  const tone = worst !== "high" && (lostAt.value !== null || expired.value) ? "lost" : worst;
  const causes = sounding.filter((alert) => alert.priority === tone).map((alert) => alert.id);
  const isNew = tone !== playing.tone || causes.some((id) => !playing.causes.includes(id));
  if (audio.state !== "running" || (!isNew && audio.currentTime < playing.nextS)) return;
  playing.stop();
  playing = tone
    ? { tone, causes, nextS: audio.currentTime + TONES[tone].repeatS, stop: burst(TONES[tone]) }
    : { tone, causes, nextS: Infinity, stop() {} };
}

for (const store of [alerts, lostAt, expired, blocked, tick]) store.follow(update);
