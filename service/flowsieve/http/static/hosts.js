// The front page, which ranks the hosts, and the page of one host.

import { resolved, useHref, useLoaded, useQuery, useSource } from "./data.js";
import { Filters, serviceQuery } from "./filters.js";
import { counted, moment, number, SEVERITIES, titled } from "./format.js";
import { html, useState } from "./libraries.js";
import { Card, Export, Heading, HostLink, Loaded, Nothing, Pager, Table, When } from "./parts.js";
import { HostRows, IncidentRows, LeadRows } from "./rows.js";
import { SelectionBar, useSelection } from "./selection.js";

const PAGE = 25;
const SHOWN_FOR_A_HOST = 10;

function Totals({ query: { cursor, severity, triage, ...viewed } }) {
  const [source, link] = [useSource(), useHref()];
  const waiting = { ...viewed, ...(source.isLive && { triage: "new" }) };
  const tiles = [
    ...SEVERITIES.map((each) => [each, "incidents", { ...waiting, severity: each }]),
    ["leads", "leads", viewed],
    ["without an address", "incidents", { ...waiting, listed_under: "none" }],
  ];
  const total = async ([, list, query]) =>
    (await source.get(list, { ...resolved(serviceQuery(query)), limit: 1 })).total;
  const { data } = useLoaded(() => Promise.all(tiles.map(total)), [source, JSON.stringify(viewed)], source.isLive);
  // No host stands for incidents without an address, so they have a tile when there are any.
  const shown = data?.at(-1) ? tiles : tiles.slice(0, -1);
  const tile = (
    [name, list, query],
    at,
  ) => html`<a class="tile ${data?.[at] ? name : "none"}" href=${link(`/${list}`, query)}>
    <strong>${data ? number(data[at]) : "–"}</strong>
    <span>${titled(name)}${source.isLive && list === "incidents" && ", new"}</span>
  </a>`;
  return html`<div class="tiles">${shown.map(tile)}</div>`;
}

export function Hosts({ route }) {
  const query = { limit: PAGE, ...serviceQuery(route.query) };
  function view(page) {
    const parts = Map.groupBy(page.hosts, ({ at_home, incidents }) => {
      if (!incidents) return "Hosts with only leads";
      return at_home ? "Your hosts with incidents" : "Outside hosts with incidents (--home names your own networks)";
    });
    // Most leads are harmless, so beside incidents they start folded.
    const part = ([title, hosts], at) => html`<details key=${title} open=${at === 0 || hosts[0].incidents > 0}>
      <summary class="divider"><h2>${title}</h2></summary>
      <${HostRows} hosts=${hosts} />
    </details>`;
    return html`${[...parts].map(part)}
      ${!page.hosts.length && html`<${Nothing}>No host has a matching incident or lead.<//>`}
      <${Pager} route=${route} page=${page} noun="host" />`;
  }
  const isLive = useSource().isLive;
  return html`<${Heading} title="Which host first?" actions=${html`<${Export} list="hosts" query=${query} />`}>
      Ranked by ${isLive ? "the most severe incident that awaits a decision" : "the most severe incident"}, then by the best lead.
    <//>
    <${Totals} query=${route.query} />
    <${Filters} route=${route} choices=${["family", "severity", "triage", "last"]} />
    <section class="card"><${Loaded} state=${useQuery("hosts", query)}>${view}<//></section>`;
}

function Peers({ peers, site }) {
  const [most, setMost] = useState(SHOWN_FOR_A_HOST);
  const row = (peer) => [
    `${peer.destination} ${peer.port} ${peer.protocol} ${peer.name}`,
    peer.destination && html`<${HostLink} address=${peer.destination} site=${site} />`,
    html`<span class="name">${peer.name}</span>`,
    html`<span class="mono whole">${[peer.port, peer.protocol].filter(Boolean).join("/")}</span>`,
    html`<span class="score flows">
      ${number(peer.flows)}<i style=${{ width: `${(100 * peer.flows) / peers[0].flows}%` }} />
    </span>`,
    html`<span class="whole">${moment(peer.first_seen).slice(0, 16)}</span>`,
    html`<${When} at=${peer.last_seen} />`,
  ];
  if (!peers.length) return html`<${Nothing}>No connection that it opened is known.<//>`;
  return html`<${Table} headings=${["Address", "Name", "Service", "Flows", "First seen (UTC)", "Last seen"]}
    rows=${peers.slice(0, most).map(row)} />
    ${peers.length > most &&
      html`<div class="pager"><button onClick=${() => setMost(Infinity)}>Show all ${peers.length}</button></div>`}`;
}

export function Host({
  name: address,
  route: {
    query: { site },
  },
}) {
  const link = useHref();
  const query = { host: address, site };
  const state = useQuery(`hosts/${encodeURIComponent(address)}`, { site });
  const list = (name, total, rows, more) => html`<${Card}
    title=${titled(name)}
    note=${total > SHOWN_FOR_A_HOST ? `${SHOWN_FOR_A_HOST} of ${number(total)}` : number(total)}
    actions=${total > 0 && html`<div class="actions">
      <a href=${link(`/${name}`, { ...query, ...more })}>Open as a list</a>
      <${Export} list=${name} query=${query} />
    </div>`}
  >
    ${total ? rows : html`<${Nothing}>None.<//>`}
  <//>`;
  const bySeverity = (one, other) => SEVERITIES.indexOf(one.severity) - SEVERITIES.indexOf(other.severity);
  const incidents = state.data?.incidents.toSorted(bySeverity).slice(0, SHOWN_FOR_A_HOST) ?? [];
  const selection = useSelection(incidents, query);
  const incidentRows = html`${selection && html`<${SelectionBar} selection=${selection} />`}
    <${IncidentRows} incidents=${incidents} selection=${selection} />`;
  const view = (host) => html`<${Heading} title=${host.host}>
      ${counted(host.total_incidents, "incident")} and ${counted(host.total_leads, "lead")}
        ${site && ` at ${site}`}, at either end of the traffic.
    <//>
    <div class="stack">
      ${list("incidents", host.total_incidents, incidentRows, { triage: "all" })}
      ${list("leads", host.total_leads, html`<${LeadRows} leads=${host.leads.slice(0, SHOWN_FOR_A_HOST)} />`)}
      ${
        host.names.length > 0 &&
        html`<${Card} title="Names" note="in its incidents, leads and peers">
        <ul class="tags padded">${host.names.map((name) => html`<li class="tag">${name}</li>`)}</ul>
      <//>`
      }
      <${Card} title="Usual peers" note="the services that it calls most"><${Peers} peers=${host.peers} site=${site} /><//>
    </div>`;
  return html`<a class="back" href=${link("")}>← Hosts</a><${Loaded} state=${state}>${view}<//>`;
}
