// Selecting incidents in a list, and deciding on them together.

import { useSource } from "./data.js";
import { number } from "./format.js";
import { html, useEffect, useRef, useState } from "./libraries.js";
import { Decisions, LONGEST_NOTE, useShortcuts } from "./triage.js";

/** A decision applies only to what is on the page, so a row that leaves it leaves the selection. */
export function useSelection(listed, query) {
  const [ids, setIds] = useState(new Set());
  const choose = (incidents) => setIds(new Set(incidents.map(({ id }) => id)));
  useEffect(() => choose([]), [JSON.stringify(query)]);
  const chosen = listed.filter(({ id }) => ids.has(id));
  const toggle = (incident) =>
    choose(ids.has(incident.id) ? chosen.filter((each) => each !== incident) : [...chosen, incident]);
  return useSource().isLive ? { listed, chosen, choose, toggle, has: (id) => ids.has(id) } : null;
}

export function SelectionBar({ selection: { listed, chosen, choose, toggle } }) {
  const note = useRef();
  const focused = () => listed.filter(({ id }) => id === document.activeElement.closest(".row")?.dataset.id);
  useShortcuts((key) => key === "x" && focused().map(toggle).length);
  const isWhole = chosen.length > 0 && chosen.length === listed.length;

  function done() {
    note.current.value = "";
    choose([]);
  }

  return html`<div class="selection ${chosen.length ? "active" : ""}">
    <label class="check">
      <input type="checkbox" checked=${isWhole} indeterminate=${chosen.length > 0 && !isWhole}
        onChange=${() => choose(isWhole ? [] : listed)} />
      ${chosen.length ? `${number(chosen.length)} selected` : "Select all"}
    </label>
    <input ref=${note} aria-label="Note" placeholder="Note (optional)" maxlength=${LONGEST_NOTE} disabled=${!chosen.length} />
    <${Decisions} disabled=${!chosen.length} targets=${() => (chosen.length ? chosen : focused())}
      note=${() => note.current.value || undefined} onDone=${done} />
  </div>`;
}
