// One patient's live trace and values. It fetches and draws only while it is on screen.
import { Badge } from "../alerts/parts.js";
import { Sweep } from "../ecg/sweep.js";
import { isUnanswered, opened } from "../live/alerts.js";
import { now, tick } from "../live/clock.js";
import { watchTile } from "../live/tiles.js";
import { theme } from "../theme.js";
import { html, useEffect, useRef, useState } from "../ui.js";
import { clockTime, duration, joined, ms } from "../words.js";

// As long as the cloud waits before it calls a stream silent.
const ECG_STALE_MS = 10_000;
const LOW_BATTERY_PERCENT = 15;
const QUALITY = { good: "Good signal", poor: "Poor signal", lead_off: "Lead off" };

function useLiveTile(patientId, canvas) {
  const [tile, setTile] = useState({ readings: [] });
  const [, setTime] = useState();
  useEffect(() => {
    let stop = () => {};
    const start = () => {
      const sweep = new Sweep(canvas.current);
      const stops = [
        () => sweep.close(),
        theme.follow(() => sweep.restyle()),
        tick.follow(setTime),
        watchTile(patientId, (news) => {
          sweep.add(news);
          setTile({ ...news, loaded: true });
        }),
      ];
      return () => stops.forEach((each) => each());
    };
    const visibility = new IntersectionObserver((entries) => {
      stop();
      stop = entries.at(-1).isIntersecting && canvas.current ? start() : () => {};
    });
    visibility.observe(canvas.current);
    return () => {
      visibility.disconnect();
      stop();
    };
  }, [patientId]);
  return tile;
}

/** A stale value is struck through and says how old it is. */
function Value({ name, label, text, source }) {
  const stale = source && ms(source.stale_at) < now();
  return html`<div class="value ${name} ${stale ? "stale" : ""}">
    <small>${stale ? `${label} · ${duration(now() - ms(source.at))} old` : label}</small>
    <span>${text ?? "–"}</span>
  </div>`;
}

function rateOf(tile, reading) {
  const analysed = tile.analysed_at && { at: tile.analysed_at, stale_at: ms(tile.analysed_at) + ECG_STALE_MS };
  const sources = [
    analysed && { label: "HR", bpm: tile.heart_rate_bpm, source: analysed },
    { label: "HR", bpm: reading.heart_rate?.heart_rate_bpm, source: reading.heart_rate },
    { label: "Pulse", bpm: reading.spo2?.pulse_bpm, source: reading.spo2 },
  ].filter((each) => each?.source);
  const { label = "HR", bpm, source } = sources.find((each) => ms(each.source.stale_at) >= now()) ?? sources[0] ?? {};
  return { label, text: bpm?.toFixed(0), source };
}

function signalOf(patient, tile) {
  if (patient.monitoring === "standby") return `Standby until ${clockTime(patient.standby_until)}`;
  if (patient.monitoring === "not_monitored") return "Not monitored";
  if (!tile.loaded) return "";
  return tile.analysed_at && now() - ms(tile.analysed_at) < ECG_STALE_MS ? QUALITY[tile.quality] : "No ECG";
}

export const news2Text = (news2) =>
  news2?.score === null || !news2 ? "" : `NEWS2 ${news2.score}${news2.partial ? " partial" : ""}`;

/** `alerts` are the patient's, the most urgent first. */
export function Tile({ patient, alerts, news2 }) {
  const canvas = useRef();
  const tile = useLiveTile(patient.id, canvas);
  const reading = Object.fromEntries(tile.readings.map((each) => [each.kind, each]));
  const { spo2, pressure, temperature } = reading;
  const [worst] = alerts;
  const signal = signalOf(patient, tile);
  const battery = tile.battery_percent;
  return html`<article class="tile ${worst?.priority ?? ""} ${worst && isUnanswered(worst) ? "unanswered" : ""}" aria-label=${patient.name}>
    <header class="row">
      ${patient.bed && html`<span class="bed">${patient.bed}</span>`}
      <a href="#/patient/${patient.id}">${patient.name}</a>
      ${
        worst &&
        html`<button class="plain push" onClick=${() => opened.set(worst)}>
        <${Badge} alert=${worst} />${worst.ended_at && html`<small> ended</small>`}${alerts.length > 1 && html`<small> +${alerts.length - 1}</small>`}
      </button>`
      }
    </header>
    <canvas ref=${canvas} role="img" aria-label="Live ECG" />
    <div class="values">
      <${Value} name="rate" ...${rateOf(tile, reading)} />
      <${Value} name="spo2" label="SpO₂ %" text=${spo2?.spo2_percent.toFixed(0)} source=${spo2} />
      <${Value}
        name="pressure"
        label=${pressure ? `BP ${clockTime(pressure.at).slice(0, 5)}` : "BP"}
        text=${pressure && `${pressure.systolic_mmhg.toFixed(0)}/${pressure.diastolic_mmhg.toFixed(0)}`}
        source=${pressure}
      />
      <${Value}
        name="temperature"
        label=${temperature?.site === "skin" ? "Skin °C" : "Temp °C"}
        text=${temperature?.temperature_c.toFixed(1)}
        source=${temperature}
      />
    </div>
    <footer class="row">
      <span class=${signal === QUALITY.good ? "" : "warn"}>${signal}</span>
      ${battery !== undefined && html`<span class=${battery <= LOW_BATTERY_PERCENT ? "warn" : ""}>Battery ${battery.toFixed(0)}%</span>`}
      <span class="push">${joined(patient.simulated && "Simulated", patient.ward, news2Text(news2))}</span>
    </footer>
  </article>`;
}
