// The allow entries in force.

import { useQuery } from "./data.js";
import { moment } from "./format.js";
import { html } from "./libraries.js";
import { Card, Export, Heading, Loaded, Nothing, Table, When } from "./parts.js";
import { change } from "./service.js";
import { announce, reportFailure } from "./toast.js";
import { addEntry, Expiry, LONGEST_NOTE } from "./triage.js";

function remove({ id, entry, expires, note }) {
  const restore = () => change("POST", "allow", { entry, expires, note });
  change("DELETE", `allow/${id}`).then(() => announce("Entry removed", restore), reportFailure);
}

function add(event) {
  event.preventDefault();
  const { entry, expiry, note } = Object.fromEntries(new FormData(event.target));
  addEntry(entry.trim(), expiry, note).then(() => {
    event.target.reset();
    announce("Entry added");
  }, reportFailure);
}

const row = (each) => [
  each.id,
  html`<code>${each.entry}</code>`,
  html`<span class="note">${each.note}</span>`,
  html`<${When} at=${each.created} />`,
  html`<span class="whole">${each.expires ? moment(each.expires).slice(0, 16) : "Never"}</span>`,
  each.from_settings
    ? html`<span class="quiet">Set with <code class="whole">--allow</code></span>`
    : html`<button aria-label="Remove ${each.entry}" onClick=${() => remove(each)}>Remove</button>`,
];

export function AllowEntries() {
  const view = ({ entries }) =>
    entries.length
      ? html`<${Table} headings=${["Entry", "Note", "Added", "Expires (UTC)", ""]} rows=${entries.toReversed().map(row)} />`
      : html`<${Nothing}>None. Dismissing an incident offers one.<//>`;
  return html`<${Heading} title="Allow entries" actions=${html`<${Export} list="allow" />`}>
      Traffic that raises no incident. Removing an entry clears its mark from${" "}
      <a href="#/incidents?triage=allowed">the incidents that it covered</a>.
    <//>
    <div class="stack">
      <section class="card"><${Loaded} state=${useQuery("allow")}>${view}<//></section>
      <${Card} title="Add an entry" note="source, destination, port, name, family and site, joined by +">
        <form class="filters padded" onSubmit=${add}>
          <label class="wide">Entry
            <input name="entry" class="mono" required spellcheck=${false} placeholder="source=10.0.0.5+family=scan" />
          </label>
          <label class="wide">Note<input name="note" maxlength=${LONGEST_NOTE} /></label>
          <${Expiry} />
          <button class="primary">Add</button>
        </form>
      <//>
    </div>`;
}
