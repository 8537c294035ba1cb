// The last 24 hours of heart rate and vital signs.
import { get } from "../api.js";
import { Card, Problem } from "../controls.js";
import { now } from "../live/clock.js";
import { theme } from "../theme.js";
import { html, useEffect, useLoad, useRef, useStore } from "../ui.js";
import { clockTime, iso, ms } from "../words.js";

const DAY_MS = 86_400_000;
// A patient who has just come in still gets a readable axis.
const MIN_SPAN_MS = 1_800_000;
const REFRESH_MS = 30_000;
const HEIGHT_PX = 150;
// `usual` is the least range shown, so that a steady value looks steady. Only streams are broken at a gap.
const CHARTS = [
  { title: "Heart rate /min", ink: "--rate", measures: ["heart_rate_bpm"], usual: [50, 110], stream: true },
  { title: "SpO₂ %", ink: "--spo2", measures: ["spo2_percent"], usual: [88, 100], stream: true },
  { title: "Blood pressure mmHg", ink: "--pressure", measures: ["systolic_mmhg", "diastolic_mmhg"], usual: [60, 150] },
  { title: "Temperature °C", ink: "--temperature", measures: ["temperature_c"], usual: [35.5, 38.5] },
];

function plotOf(chart, { trends, start, end, intervalS }, element) {
  const colour = (name) => getComputedStyle(element).getPropertyValue(name);
  const firstS = Math.floor(start / 1000 / intervalS) * intervalS;
  const times = Array.from(
    { length: Math.ceil((end / 1000 - firstS) / intervalS) },
    (_, index) => firstS + index * intervalS,
  );
  const columns = chart.measures.flatMap((measure) => {
    const rows = new Map(trends[measure]?.at.map((at, index) => [ms(at) / 1000, index]));
    return ["high", "low", "mean"].map((part) => times.map((time) => trends[measure]?.[part][rows.get(time)] ?? null));
  });
  const ink = colour(chart.ink);
  const edge = { stroke: "transparent", points: { show: false }, spanGaps: !chart.stream };
  const mean = { stroke: ink, width: 1.6, points: { size: 4, fill: ink }, spanGaps: !chart.stream };
  const axis = { stroke: colour("--quiet"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false } };
  const range = (_, low, high) => [
    Math.min(chart.usual[0], low ?? Infinity),
    Math.max(chart.usual[1], high ?? -Infinity),
  ];
  const options = {
    width: element.clientWidth,
    height: HEIGHT_PX,
    legend: { show: false },
    cursor: { show: false },
    series: [{}, ...chart.measures.flatMap(() => [edge, edge, mean])],
    bands: chart.measures.map((_, index) => ({ series: [3 * index + 1, 3 * index + 2], fill: `${ink}33` })),
    scales: { y: { range } },
    axes: [
      { ...axis, size: 26, space: 70, values: (_, ticks) => ticks.map((time) => clockTime(time * 1000).slice(0, 5)) },
      { ...axis, size: 42 },
    ],
  };
  return new uPlot(options, [times, ...columns], element);
}

function Chart({ chart, data }) {
  const element = useRef();
  const shade = useStore(theme);
  useEffect(() => {
    const plot = plotOf(chart, data, element.current);
    const resizes = new ResizeObserver(([entry]) =>
      plot.setSize({ width: entry.contentRect.width, height: HEIGHT_PX }),
    );
    resizes.observe(element.current);
    return () => {
      resizes.disconnect();
      plot.destroy();
    };
  }, [data, shade]);
  const extent = (measure) => {
    const trend = data.trends[measure];
    return trend ? `${+Math.min(...trend.low).toFixed(1)} to ${+Math.max(...trend.high).toFixed(1)}` : "no data";
  };
  return html`<figure>
    <figcaption>${chart.title} <span class="quiet">${chart.measures.map(extent).join(" / ")}</span></figcaption>
    <div ref=${element} />
  </figure>`;
}

/** The 24 hours up to now or up to the discharge, but not from long before the admission. */
export function lastDay(patient) {
  const end = patient.discharged_at ? ms(patient.discharged_at) : now();
  return { start: Math.max(end - DAY_MS, Math.min(ms(patient.admitted_at), end - MIN_SPAN_MS)), end };
}

export function Trends({ patient }) {
  const load = async () => {
    const { start, end } = lastDay(patient);
    const intervalS = end - start > DAY_MS / 4 ? 300 : 120;
    const trends = await get(`/patients/${patient.id}/trends`, {
      start: iso(start),
      end: iso(end),
      interval_s: intervalS,
    });
    return { trends, start, end, intervalS };
  };
  const { data, error } = useLoad(load, [patient.id], REFRESH_MS);
  return html`<${Card} title="Last 24 hours">
    <${Problem} error=${error} />
    <div class="charts">${data && CHARTS.map((chart) => html`<${Chart} chart=${chart} data=${data} />`)}</div>
  <//>`;
}
