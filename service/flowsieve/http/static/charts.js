// Pictures of evidence.

import { estimated, number, span } from "./format.js";
import { html, uPlot, useLayoutEffect, useRef, useState } from "./libraries.js";
import { useListener } from "./router.js";

const HEIGHT = 170;
const FONT = "11px system-ui, sans-serif";
const SPARK_BARS = 24;
const darkness = matchMedia("(prefers-color-scheme: dark)");
// uPlot's rows: the shortest step, its format, and what to add at a new year, month, day and so on.
const CLOCK = [
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
];
const CLOCK_STEPS = [
  1,
  5,
  15,
  30,
  60,
  300,
  900,
  1800,
  3600,
  10800,
  21600,
  43200,
  ...[1, 2, 7, 30, 365].map((days) => days * 86400),
];

function chartOptions(node, { isTime, format, describe }, onPoint) {
  // The style sheet puts the theme's colours on these properties, as a canvas cannot read variables.
  const { color, accentColor, outlineColor } = getComputedStyle(node);
  const axis = { stroke: color, font: FONT, ticks: { show: false }, grid: { show: false } };
  const labels = (_, values) => values.map((value) => (isTime && value % 1 ? "" : format(value)));
  const bars = {
    fill: accentColor,
    width: 0,
    points: { show: false },
    paths: uPlot.paths.bars({ size: [0.8, 28], align: 1 }),
  };
  const dots = { stroke: accentColor, width: 1, points: { show: true, size: 5, fill: accentColor } };
  return {
    width: node.clientWidth,
    height: HEIGHT,
    padding: [10, 18, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, setScale: false } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    scales: { x: { time: isTime }, y: { range: (_, __, most) => [0, 1.15 * most || 1] } },
    axes: [
      isTime
        ? { ...axis, size: 40, space: 70, values: CLOCK, incrs: CLOCK_STEPS }
        : { ...axis, size: 26, incrs: [1, 2, 5, 10, 20] },
      { ...axis, size: 62, values: labels, grid: { stroke: outlineColor, width: 1 } },
    ],
    series: [{}, isTime ? bars : dots],
    hooks: {
      setCursor: [({ cursor: { idx }, data }) => onPoint(idx == null ? null : describe(data[0][idx], data[1][idx]))],
    },
  };
}

function Chart({ title, summary, data, ...kind }) {
  const [node, chart] = [useRef(), useRef()];
  const [isDark, setDark] = useState(darkness.matches);
  const [pointed, setPointed] = useState(null);
  useListener(darkness, "change", () => setDark(darkness.matches));
  useLayoutEffect(() => {
    chart.current = new uPlot(chartOptions(node.current, kind, setPointed), data, node.current);
    const observer = new ResizeObserver(() =>
      chart.current.setSize({ width: node.current.clientWidth, height: HEIGHT }),
    );
    observer.observe(node.current);
    return () => {
      observer.disconnect();
      chart.current.destroy();
    };
  }, [isDark]);
  useLayoutEffect(() => chart.current.setData(data), [String(data)]);
  return html`<figure>
    <figcaption><h3>${title}</h3><span>${pointed ?? summary}</span></figcaption>
    <div class="chart" ref=${node} role="img" aria-label="${title}: ${summary}" />
  </figure>`;
}

/** Every step from the first to one past the last, since a record leaves out the empty ones. */
function everyStep({ step, counts }) {
  const [known, first] = [new Map(counts), counts[0][0]];
  const times = Array.from({ length: Math.round((counts.at(-1)[0] - first) / step) + 2 }, (_, at) => first + at * step);
  return [times, times.map((time) => known.get(time) ?? 0)];
}

export function FlowsOverTime({ timeline, title = "Flows over time" }) {
  if (!timeline?.counts.length) return null;
  const describe = (time, flows) =>
    `${number(flows)} from ${new Date(time * 1000).toISOString().slice(5, 19).replace("T", " ")}`;
  const summary = `a bar is ${span(timeline.step)}; times are UTC`;
  return html`<${Chart} isTime title=${title} summary=${summary}
    data=${everyStep(timeline)} format=${number} describe=${describe} />`;
}

/** The axis starts at zero, so that a steady rhythm is a flat line. */
export function RecentValues({ title, values, format }) {
  if (!(values?.length > 2)) return null;
  const median = values.toSorted((one, other) => one - other)[values.length >> 1];
  const summary = `median ${format(median)} in the last ${values.length}`;
  const data = [values.map((_, at) => at + 1), values];
  return html`<${Chart} isTime=${false} title=${title} summary=${summary} data=${data}
    format=${format} describe=${(_, value) => format(value)} />`;
}

/** `counts` has the commonest of `distinct` values. What is left of `flows` goes to the others. */
export function Commonest({ title, counts = {}, distinct = 0, flows, label = (name) => name }) {
  const rows = Object.entries(counts).sort((one, other) => other[1] - one[1]);
  if (!rows.length) return null;
  const rest = flows - rows.reduce((sum, [, count]) => sum + count, 0);
  const others = distinct > rows.length && rest > 0;
  const most = Math.max(rows[0][1], others ? rest : 0);
  const row = (key, name, count, kind) => html`<li key=${key} class=${kind}>
    <span class="mono">${name}</span><span>${number(count)}</span><i style=${{ width: `${(100 * count) / most}%` }} />
  </li>`;
  return html`<figure>
    <figcaption><h3>${title}</h3>${flows && html`<span>flows</span>`}</figcaption>
    <ul class="shares">
      ${rows.map(([name, count]) => row(name, label(name), count))}
      ${others && row("", estimated(distinct - rows.length, "other"), rest, "others")}
    </ul>
  </figure>`;
}

/** Small enough for a row of a list, where a canvas for each would be too heavy. */
export function Sparkline({ values }) {
  const each = Math.ceil(values.length / SPARK_BARS);
  const bars = Array.from({ length: Math.ceil(values.length / each) || 0 }, (_, at) =>
    Math.max(...values.slice(at * each, (at + 1) * each)),
  );
  const most = Math.max(...bars) || 1;
  const path = bars.map((value, at) => (value ? `M${at + 0.5} 10v${-Math.max((10 * value) / most, 1)}` : "")).join("");
  return html`<svg class="spark" viewBox="0 0 ${Math.max(bars.length, SPARK_BARS / 2)} 10"
    preserveAspectRatio="none" aria-hidden="true"><path d=${path} /></svg>`;
}

export const Activity = ({ timeline }) =>
  html`<${Sparkline} values=${timeline?.counts.length ? everyStep(timeline)[1].slice(0, -1) : []} />`;
