// The service's health, its rates and its models, and what an empty console shows.

import { Sparkline } from "./charts.js";
import { useLoaded, useQuery } from "./data.js";
import { DropZone } from "./files.js";
import { ago, counted, number } from "./format.js";
import { html, useRef } from "./libraries.js";
import { Card, Heading, Loaded, Table } from "./parts.js";
import { ask } from "./service.js";

const READINGS = 25;
const SILENCE_SECONDS = 900;
const RATES = [
  ["Flows a second", (change) => change.flows / change.seconds, ""],
  ["Attacks a second", (change) => change.attacks / change.seconds, ""],
  ["Unscored", (change) => (100 * change.unscored) / change.flows, "%"],
  ["Mean request time", (change) => (1000 * change.busy) / change.requests, " ms"],
];

async function readMetrics() {
  const lines = (await (await ask("metrics")).text()).split("\n");
  const values = (name, label = "") =>
    lines
      .filter((line) => line.startsWith(`flowsieve_${name}`) && line.includes(label))
      .map((line) => Number(line.split(" ").at(-1)));
  const total = (name, label) => values(name, label).reduce((sum, value) => sum + value, 0);
  return {
    seconds: performance.now() / 1000,
    flows: total("flows_total{"),
    attacks: total("flows_total{", 'verdict="attack"'),
    unscored: total("flows_total{", 'verdict="unscored"'),
    busy: total("request_duration_seconds_sum"),
    requests: total("request_duration_seconds_count"),
    lastFlow: Math.max(0, ...values("last_flow_timestamp_seconds")),
  };
}

/** Gives the latest readings of /metrics, and why the service is not ready, if it is not. */
export function useHealth() {
  const readings = useRef([]);
  return useLoaded(async () => {
    const now = await readMetrics();
    // Counters fall when the service restarts.
    readings.current = [...readings.current.filter(({ flows }) => flows <= now.flows).slice(1 - READINGS), now];
    return {
      readings: readings.current,
      now,
      trouble: await ask("readyz").then(
        () => null,
        ({ message }) => message,
      ),
    };
  }, []);
}

export function Status({ health: { data, error } }) {
  const status = (kind, text) =>
    html`<a class="status ${kind}" href="#/service"><span role="status">${text}</span></a>`;
  if (error) return status("failing", error.message);
  if (!data) return status("", "Connecting");
  if (data.trouble) return status("failing", "Not ready");
  const { lastFlow } = data.now;
  if (!lastFlow) return status("silent", "No flows yet");
  const isSilent = Date.now() / 1000 - lastFlow > SILENCE_SECONDS;
  return isSilent
    ? status("silent", `Last flow ${ago(new Date(lastFlow * 1000).toISOString())}`)
    : status("live", "Live");
}

function Feeds() {
  const here = new URL("classify", location.href).href;
  const ways = {
    "Follow Zeek's or Suricata's logs": "flowsieve serve --follow /opt/zeek/logs/current",
    "Collect NetFlow or IPFIX": "flowsieve serve --netflow 0.0.0.0:2055 --netflow-exporter 10.0.0.1",
    "Watch an interface": "flowsieve serve --interface eth0",
    "Send records from a shipper or a script": `curl --data-binary @conn.log '${here}?reply=summary'`,
  };
  return html`<${Card} title="Connect a feed">
    <div class="padded">
      ${Object.entries(ways).map(([way, command]) => html`<div><h3>${way}</h3><pre>${command}</pre></div>`)}
      <p class="quiet">
        If the service has a token, a sender adds <code>Authorization: Bearer …</code>. The <a href="docs">API reference</a> has the rest.
      </p>
    </div>
  <//>`;
}

export function Welcome({ analysis }) {
  return html`<${Heading} title="No flows have arrived yet">
    Connect a feed and your hosts are ranked here, or start with a file.
  <//>
    <div class="halves"><${Card} title="Try a file"><${DropZone} analysis=${analysis} /><//><${Feeds} /></div>`;
}

export function Service({ health: { data } }) {
  const readings = data?.readings ?? [];
  const changes = readings
    .slice(1)
    .map((now, at) => Object.fromEntries(Object.keys(now).map((key) => [key, now[key] - readings[at][key]])));
  function tile([name, rate, unit]) {
    const values = changes.map(rate);
    return html`<div class="tile">
      <strong>${Number.isFinite(values.at(-1)) ? number(values.at(-1)) + unit : "–"}</strong><span>${name}</span>
      <${Sparkline} values=${values.map((value) => (Number.isFinite(value) ? value : 0))} />
    </div>`;
  }
  const model = ({ name, version, provider, inputs, classes }) => [
    name,
    html`<strong>${name}</strong>`,
    html`<span class="mono">${version}</span>`,
    provider.replace("ExecutionProvider", ""),
    `${counted(inputs.length, "input")}, ${counted(classes.length, "attack type")}`,
  ];
  return html`<${Heading} title="Service">${data && `${counted(data.now.flows, "record")} since it started.`}<//>
    ${data?.trouble && html`<p class="problem" role="alert">Not ready: ${data.trouble}</p>`}
    <div class="tiles">${RATES.map(tile)}</div>
    <div class="stack">
      <${Card} title="Models">
        <${Loaded} state=${useQuery("models")}>
          ${({ models }) =>
          html`<${Table} headings=${["Name", "Version", "Runs on", "Size"]} rows=${models.map(model)} />`}
        <//>
      <//>
      <${Feeds} />
    </div>`;
}
