// One incident: what happened, the evidence, and the decision.

import { Commonest, FlowsOverTime, RecentValues } from "./charts.js";
import { useHref, useQuery, useSource } from "./data.js";
import { counted, epoch, explained, moment, number, size, span, titled, titleOf } from "./format.js";
import { lastList } from "./incidents.js";
import { html, useLayoutEffect, useRef } from "./libraries.js";
import { Badge, Card, Export, Facts, Heading, HostLink, Loaded, Reason, Table, TriageState } from "./parts.js";
import { Ends, Flow } from "./rows.js";
import { Searches } from "./searches.js";
import { change } from "./service.js";
import { announce, reportFailure } from "./toast.js";
import { Decisions, LONGEST_NOTE } from "./triage.js";

const STATUSES = {
  open: "Open",
  closed: "Closed: no new flow for an hour, or allowed",
  withdrawn: "Withdrawn: later flows showed it to be harmless",
};

export function Rhythm({ timeline, gaps, sizes, title, ofOne = "" }) {
  return html`<${FlowsOverTime} timeline=${timeline} title=${title} />
    <div class="figures">
      <${RecentValues} title="Gaps between flows${ofOne}" values=${gaps} format=${(seconds) => `${number(seconds)} s`} />
      <${RecentValues} title="Size of each flow${ofOne}" values=${sizes} format=${size} />
    </div>`;
}

function Evidence({ incident: { evidence, flows, site } }) {
  const hasMany = Math.max(evidence.sources, evidence.destinations, evidence.ports) > 1;
  const host = (address) => html`<${HostLink} address=${address} site=${site} />`;
  const commonest = (title, what, label) =>
    html`<${Commonest} title=${title} counts=${evidence[`top_${what}`]} distinct=${evidence[what]}
      flows=${flows} label=${label} />`;
  return html`<${Card} title="Evidence">
    <div class="padded">
      <${Rhythm} ...${evidence} ofOne=${hasMany ? " (busiest conversation)" : ""} />
      <div class="figures narrow">
        ${commonest("Sources", "sources", host)}${commonest("Destinations", "destinations", host)}
        ${commonest("Ports", "ports")}${commonest("Names", "names")}
      </div>
      <${Commonest} title="Your sensor's alerts on these hosts" counts=${evidence.sensor_alerts} />
    </div>
  <//>`;
}

function Samples({ samples }) {
  const isExplained = samples.some(({ explanation }) => explanation?.length);
  const reason = ({ field, value, range, text }) =>
    text ? html`<li>${text}</li>` : html`<li><code>${field}</code> is ${value} <span class="quiet">(usually ${range})</span></li>`;
  const row = (sample, at) => [
    at,
    html`<div class="mono">
      <${Flow} flow=${sample} />
      ${[sample.start && moment(sample.start), sample.id, sample.community_id]
        .map((line) => html`<div class="quiet">${line}</div>`)}
    </div>`,
    html`<${Badge} kind=${sample.verdict} />`,
    ...(isExplained ? [sample.explanation && html`<ul>${sample.explanation.map(explained).map(reason)}</ul>`] : []),
  ];
  const headings = ["Flow", "Verdict", ...(isExplained ? ["Why"] : [])];
  return html`<${Card} title="Typical flows"><${Table} headings=${headings} rows=${samples.map(row)} /><//>`;
}

function NextNew({ id }) {
  const { data } = useQuery("incidents", { triage: "new", allowed: false, order: "severity", limit: 20 });
  const waiting = data?.incidents ?? [];
  const next = waiting[waiting.findIndex((each) => each.id === id) + 1] ?? waiting.find((each) => each.id !== id);
  return next && html`<a href="#/incidents/${next.id}">Next new incident →</a>`;
}

function Triage({ incident }) {
  const [field, shown] = [useRef(), useRef("")];
  // Someone else's note is taken over unless this one has been edited.
  useLayoutEffect(() => {
    if (field.current.value === shown.current) field.current.value = incident.note;
    shown.current = incident.note;
  }, [incident.note]);
  const note = () => (field.current.value === incident.note ? undefined : field.current.value);
  const saveNote = () =>
    change("PATCH", `incidents/${incident.id}`, { note: note() }).then(() => announce("Note saved"), reportFailure);
  return html`<${Card} title="Triage" actions=${html`<${TriageState} incident=${incident} />`}>
    <div class="padded">
      <${Decisions} targets=${() => [incident]} current=${incident.triage} note=${note} onDone=${() => {}} />
      <label>Note<textarea ref=${field} rows="3" maxlength=${LONGEST_NOTE} /></label>
      <div class="actions apart"><button onClick=${saveNote}>Save note</button><${NextNew} id=${incident.id} /></div>
      ${incident.allowed_by && html`<p>Allowed by <a class="mono" href="#/allow">${incident.allowed_by}</a></p>`}
    </div>
  <//>`;
}

function Details({ incident: { id, family, technique, status, first_seen, last_seen, flows, evidence } }) {
  const facts = {
    Status: useSource().isLive && STATUSES[status],
    Family: titled(family),
    "ATT&CK": technique && `${technique.id} ${technique.name}`,
    "First seen": `${moment(first_seen)} UTC`,
    "Last seen": `${moment(last_seen)} UTC`,
    Lasted: span(epoch(last_seen) - epoch(first_seen)),
    Flows: `${number(flows)} (${number(evidence.unanswered_flows)} unanswered or refused)`,
    Sent: evidence.packets > 0 && `${size(evidence.bytes)} in ${counted(evidence.packets, "packet")}`,
    Protocols: Object.keys(evidence.protocols).join(", "),
    "Top score": evidence.highest_score.toFixed(3),
    Model: Object.keys(evidence.models).join(", "),
    Id: html`<span class="mono">${id}</span>`,
  };
  return html`<${Card} title="Details"><${Facts} facts=${facts} /><//>`;
}

export function Incident({ name: id }) {
  const { isLive } = useSource();
  const view = (incident) => html`<${Heading}
      title=${titleOf(incident)}
      before=${html`<${Badge} kind=${incident.severity} />`}
      actions=${html`<${Export} list="incidents" query=${{ id, status: incident.status }} />`}
    >
      <${Ends} finding=${incident} />
    <//>
    <${Reason} kind="reason" text=${incident.reason} />
    <div class="columns">
      <aside>${isLive && html`<${Triage} incident=${incident} />`}<${Details} incident=${incident} /></aside>
      <div><${Evidence} incident=${incident} /><${Searches} finding=${incident} /><${Samples} samples=${incident.samples} /></div>
    </div>`;
  return html`<a class="back" href=${useHref()("/incidents", lastList.query)}>← Incidents</a>
    <${Loaded} state=${useQuery(`incidents/${encodeURIComponent(id)}`)}>${view}<//>`;
}
