// Rates, from the differences between successive readings of /metrics.

import { find, number } from "./page.js";

const POINTS = 60;
const TILES = {
  flows: { value: (change) => change.flows / change.seconds, unit: "" },
  attacks: { value: (change) => change.attacks / change.seconds, unit: "" },
  unscored: { value: (change) => (100 * change.unscored) / change.flows, unit: "%" },
  latency: { value: (change) => (1000 * change.busy) / change.requests, unit: " ms" },
};
const history = Object.fromEntries(Object.keys(TILES).map((name) => [name, []]));
let previous = null;

function read(metrics) {
  const lines = metrics.split("\n");
  const total = (name, label = "") =>
    lines
      .filter((line) => line.startsWith(name) && line.includes(label))
      .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(" "))), 0);
  return {
    seconds: performance.now() / 1000,
    flows: total("flowsieve_flows_total{"),
    attacks: total("flowsieve_flows_total{", 'verdict="attack"'),
    unscored: total("flowsieve_flows_total{", 'verdict="unscored"'),
    busy: total("flowsieve_request_duration_seconds_sum"),
    requests: total("flowsieve_request_duration_seconds_count"),
  };
}

function draw(svg, values) {
  const top = Math.max(...values) || 1;
  const step = 100 / Math.max(values.length - 1, 1);
  const line = document.createElementNS(svg.namespaceURI, "polyline");
  line.setAttribute("points", values.map((value, at) => `${at * step},${19 - (18 * value) / top}`).join(" "));
  svg.setAttribute("viewBox", "0 0 100 20");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.replaceChildren(line);
}

export function showRates(metrics) {
  const [before, now] = [previous, read(metrics)];
  previous = now;
  // Counters fall when the service restarts.
  if (!before || now.flows < before.flows || now.requests < before.requests) return;
  const change = Object.fromEntries(Object.keys(now).map((key) => [key, now[key] - before[key]]));
  for (const [name, tile] of Object.entries(TILES)) {
    const value = tile.value(change);
    const figure = find(`#${name}`);
    figure.textContent = Number.isFinite(value) ? number(value) + tile.unit : "–";
    history[name] = [...history[name].slice(1 - POINTS), Number.isFinite(value) ? value : 0];
    draw(figure.nextElementSibling, history[name]);
  }
}
