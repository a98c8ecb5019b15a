// One row for an incident, a lead or a host, wherever it is listed.

import { Activity } from "./charts.js";
import { useHref, useSource } from "./data.js";
import { counted, endpoint, estimated, titled, titleOf } from "./format.js";
import { html } from "./libraries.js";
import { Badge, HostLink, Reason, TriageState, When } from "./parts.js";

export function Ends({ finding: { source, destination, port, name, site, evidence } }) {
  if (!source && !destination && !evidence?.sources && !evidence?.destinations)
    return html`<span class="ends quiet">no addresses</span>`;
  const end = (address, text, count, noun) =>
    address
      ? html`<${HostLink} address=${address} site=${site}>${text}<//>`
      : html`<span>${estimated(count ?? 0, noun)}</span>`;
  return html`<span class="ends">
    ${end(source, source, evidence?.sources, "source")}<span class="quiet"> → </span>
    ${end(destination, endpoint(destination, port), evidence?.destinations, "host")}
    ${name && html` <span class="name">${name}</span>`}${site && html` <span class="tag">${site}</span>`}
  </span>`;
}

export function Flow({ flow: { source, source_port, destination, destination_port } }) {
  if (!source && !destination) return null;
  const end = (address, port) => html`<span class="address">${endpoint(address, port)}</span>`;
  return html`<div>${end(source, source_port)} → ${end(destination, destination_port)}</div>`;
}

export const Score = ({ score }) =>
  html`<span class="score" title="From 0.5 up it is part of an incident">
    ${score.toFixed(2)}<i style=${{ width: `${100 * score}%` }} />
  </span>`;

function IncidentRow({ incident, selection }) {
  const { id, severity, reason, note, flows, last_seen, status, evidence } = incident;
  const isSelected = selection?.has(id);
  return html`<li class="row ${isSelected ? "selected" : ""}" data-id=${id}>
    ${selection && html`<input type="checkbox" aria-label="Select: ${reason}"
      checked=${isSelected} onChange=${() => selection.toggle(incident)} />`}
    <div class="lead-in"><${Badge} kind=${severity} /></div>
    <div class="what">
      <div><a class="main" href=${useHref()(`/incidents/${id}`)}>${titleOf(incident)}</a> <${Ends} finding=${incident} /></div>
      <${Reason} text=${reason} />
      ${note && html`<p class="note">${note}</p>`}
    </div>
    <div class="amount"><${Activity} timeline=${evidence.timeline} /><span>${counted(flows, "flow")}</span></div>
    <div class="when">
      <${TriageState} incident=${incident} />
      <span><${When} at=${last_seen} />${status !== "open" && `, ${status}`}</span>
    </div>
  </li>`;
}

function LeadRow({ lead }) {
  const link = useHref();
  return html`<li class="row">
    <div class="lead-in"><${Score} score=${lead.score} /></div>
    <div class="what">
      <div><a class="main" href=${link(`/leads/${lead.id}`)}>${titleOf(lead)}</a> <${Ends} finding=${lead} /></div>
      <${Reason} text=${lead.reason} />
      <ul class="tags">${lead.factors.map((factor) => html`<li class="tag">${factor}</li>`)}</ul>
    </div>
    <div class="amount"><${Activity} timeline=${lead.timeline} /><span>${counted(lead.flows, "flow")}</span></div>
    <div class="when">
      ${lead.incident && html`<a href=${link(`/incidents/${lead.incident}`)}>In an incident</a>`}
      <${When} at=${lead.last_seen} />
    </div>
  </li>`;
}

function HostRow({ host }) {
  const { isLive } = useSource();
  const counts = [host.incidents && counted(host.incidents, "incident"), host.leads && counted(host.leads, "lead")];
  return html`<li class="row">
    <div class="lead-in">
      ${host.severity ? html`<${Badge} kind=${host.severity} />` : html`<${Score} score=${host.lead_score} />`}
    </div>
    <div class="what">
      <div>
        <${HostLink} class="main mono" address=${host.host} site=${host.site} />
        ${[host.site, !host.at_home && "Outside", ...host.families.map(titled)]
          .filter(Boolean)
          .map((text) => html` <span class="tag">${text}</span>`)}
      </div>
      <${Reason} text=${host.reason} />
    </div>
    <div class="amount">${counts.filter(Boolean).map((text) => html`<span>${text}</span>`)}</div>
    <div class="when">
      ${isLive && host.incidents > 0 &&
        html`<span class="state ${host.new ? "new" : ""}">${host.new ? `${host.new} new` : "Triaged"}</span>`}
      <${When} at=${host.last_seen} />
    </div>
  </li>`;
}

export const IncidentRows = ({ incidents, selection }) =>
  html`<ul>${incidents.map((each) => html`<${IncidentRow} key=${each.id} incident=${each} selection=${selection} />`)}</ul>`;
export const LeadRows = ({ leads }) =>
  html`<ol>${leads.map((each) => html`<${LeadRow} key=${each.id} lead=${each} />`)}</ol>`;
export const HostRows = ({ hosts }) =>
  html`<ol>${hosts.map((each) => html`<${HostRow} key="${each.host} ${each.site}" host=${each} />`)}</ol>`;
