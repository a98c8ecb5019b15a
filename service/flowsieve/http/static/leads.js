// Leads: suspicions to hunt through, and why each has its rank.

import { useHref, useQuery } from "./data.js";
import { Filters, serviceQuery } from "./filters.js";
import { moment, number, titled, titleOf } from "./format.js";
import { Rhythm } from "./incident.js";
import { html } from "./libraries.js";
import { Card, Export, Facts, Heading, Loaded, Nothing, Pager, Reason } from "./parts.js";
import { Ends, LeadRows, Score } from "./rows.js";
import { Searches } from "./searches.js";

const PAGE = 50;

export function Leads({ route }) {
  const query = { limit: PAGE, ...serviceQuery(route.query) };
  const view = (page) => html`<${LeadRows} leads=${page.leads} />
    ${!page.leads.length && html`<${Nothing}>No lead matches.<//>`}
    <${Pager} route=${route} page=${page} noun="lead" />`;
  return html`<${Heading} title="Leads" actions=${html`<${Export} list="leads" query=${query} />`}>
      Conversations ranked by suspicion. Those under 0.5 raise no alert, and most are harmless.
    <//>
    <${Filters} route=${route} choices=${["family", "last"]} />
    <section class="card"><${Loaded} state=${useQuery("leads", query)}>${view}<//></section>`;
}

function Rank({ lead: { score, incident, factors } }) {
  const suspicion = (2 * score - Boolean(incident)).toFixed(2);
  return html`<${Card} title="Why it ranks here" actions=${html`<${Score} score=${score} />`}>
    <div class="padded">
      <p>
        Its most suspicious flows score ${suspicion}, and half of that counts.${" "}
        ${incident
          ? html`It gains 0.5 as part of <a href=${useHref()(`/incidents/${incident}`)}>an incident</a>.`
          : "It is not part of an incident, which would add 0.5."}
      </p>
      <ul class="bullets">${factors.map((factor) => html`<li>${factor}</li>`)}</ul>
    </div>
  <//>`;
}

export function Lead({ name: id }) {
  function view({ leads: [lead] }) {
    if (!lead) return html`<${Nothing}>There is no such lead. Better ones may have taken its place.<//>`;
    const facts = {
      "Most like": titled(lead.family),
      "First seen": `${moment(lead.first_seen)} UTC`,
      "Last seen": `${moment(lead.last_seen)} UTC`,
      Flows: number(lead.flows),
      Protocol: lead.protocol,
    };
    return html`<${Heading} title="Lead: ${titleOf(lead)}" actions=${html`<${Export} list="leads" query=${{ id }} />`}>
      <${Ends} finding=${lead} />
    <//>
      <${Reason} kind="reason" text=${lead.reason} />
      <div class="columns">
        <aside><${Rank} lead=${lead} /><${Card} title="Details"><${Facts} facts=${facts} /><//></aside>
        <div>
          <${Card} title="Evidence"><div class="padded"><${Rhythm} ...${lead} title="Its latest suspicious flows" /></div><//>
          <${Searches} finding=${lead} />
        </div>
      </div>`;
  }
  return html`<a class="back" href=${useHref()("/leads")}>← Leads</a><${Loaded} state=${useQuery("leads", { id })}>${view}<//>`;
}
