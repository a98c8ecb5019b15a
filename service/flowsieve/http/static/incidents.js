// The list of incidents, flat or grouped by host, with triage of those that are selected.

import { resolved, useLoaded, useSource } from "./data.js";
import { Filters, serviceQuery } from "./filters.js";
import { counted } from "./format.js";
import { html } from "./libraries.js";
import { Export, Heading, HostLink, Loaded, Nothing, Pager } from "./parts.js";
import { href } from "./router.js";
import { IncidentRows } from "./rows.js";
import { SelectionBar, useSelection } from "./selection.js";

const PAGE = 50;
const GROUPS = 12;
const IN_A_GROUP = 10;
const NO_HOST = "none";

/** Where the list was last left, for the way back from an incident. */
export const lastList = { query: {} };

/** Triage and allow filters are always given, so the hosts are those with matching incidents. */
async function loadGroups(source, { order, cursor, limit, ...filters }) {
  const page = await source.get("hosts", { ...filters, cursor, limit: GROUPS });
  const hosts = page.next_cursor ? page.hosts : [...page.hosts, { host: NO_HOST }];
  const load = async ({ host, site }) => ({
    host,
    site,
    ...(await source.get("incidents", {
      ...filters,
      order,
      ...(site && { site }),
      listed_under: host,
      limit: IN_A_GROUP,
    })),
  });
  const groups = await Promise.all(hosts.map(load));
  for (const group of groups)
    group.incidents = group.incidents.filter(({ site }) => group.host === NO_HOST || site === group.site);
  return {
    ...page,
    groups: groups.filter(({ incidents }) => incidents.length),
    incidents: groups.flatMap(({ incidents }) => incidents),
  };
}

function Group({ group: { host, site, incidents, total }, route, selection }) {
  const whole = href(route.path, { ...route.query, group: null, cursor: null, listed_under: host, site });
  return html`<details open>
    <summary>
      ${host === NO_HOST ? html`<strong>No address</strong>` : html`<${HostLink} address=${host} site=${site} />`}
      ${site && html`<span class="tag">${site}</span>`}<span class="quiet">${counted(total, "incident")}</span>
      ${total > incidents.length && html`<a href=${whole}>Show all</a>`}
    </summary>
    <${IncidentRows} incidents=${incidents} selection=${selection} />
  </details>`;
}

export function Incidents({ route }) {
  const source = useSource();
  lastList.query = route.query;
  const query = { order: "severity", limit: PAGE, ...serviceQuery(route.query, { withTriage: true }) };
  const isGrouped = route.query.group === "host";
  const load = () => (isGrouped ? loadGroups(source, resolved(query)) : source.get("incidents", resolved(query)));
  const state = useLoaded(load, [source, JSON.stringify(route.query)], source.isLive);
  const selection = useSelection(state.data?.incidents ?? [], route.query);
  const group = (each) =>
    html`<${Group} key="${each.host} ${each.site}" group=${each} route=${route} selection=${selection} />`;

  return html`<${Heading} title="Incidents" actions=${html`<${Export} list="incidents" query=${query} />`}>
      ${route.query.listed_under &&
        `Listed under ${route.query.listed_under === NO_HOST ? "no address" : route.query.listed_under}.`}
    <//>
    <${Filters} route=${route} choices=${["family", "severity", "triage", "last", "order", "group"]} />
    <section class="card">
      ${selection && html`<${SelectionBar} selection=${selection} />`}
      <${Loaded} state=${state}>
        ${(
          page,
        ) => html`${page.groups?.map(group) ?? html`<${IncidentRows} incidents=${page.incidents} selection=${selection} />`}
          ${!page.incidents.length && html`<${Nothing}>No incident matches.<//>`}
          <${Pager} route=${route} page=${page} noun=${page.groups ? "host" : "incident"} />`}
      <//>
    </section>
    <p class="keys">
      <kbd>j</kbd> <kbd>k</kbd> move, <kbd>Enter</kbd> opens, <kbd>/</kbd> filters${
        selection &&
        html`, <kbd>x</kbd> selects, <kbd>a</kbd> acknowledges, <kbd>c</kbd> confirms, <kbd>d</kbd> dismisses`
      }
    </p>`;
}
