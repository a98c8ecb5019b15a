// Decisions: acknowledge, confirm or dismiss, with a note, and the allow entry that a dismissal offers.

import { useLoaded } from "./data.js";
import { counted, TRIAGE } from "./format.js";
import { html, useLayoutEffect, useRef, useState } from "./libraries.js";
import { useListener } from "./router.js";
import { change, service } from "./service.js";
import { announce, reportFailure } from "./toast.js";

const ACTIONS = { acknowledged: "Acknowledge", confirmed: "Confirm", "false-positive": "Dismiss" };
const KEYS = { a: "acknowledged", c: "confirmed", d: "false-positive" };
const EXPIRIES = { 1: "1 day", 7: "7 days", 30: "30 days", 90: "90 days", never: "Never" };
export const LONGEST_NOTE = 2000;

/** Calls `act` with a key that was pressed outside a text field and a dialog, and whether it is held down. */
export function useShortcuts(act) {
  useListener(document, "keydown", (event) => {
    const isTyping = event.target.closest("dialog, textarea, select, input:not([type=checkbox])");
    if (!(isTyping || event.ctrlKey || event.metaKey || event.altKey) && act(event.key, event.repeat))
      event.preventDefault();
  });
}

export function Expiry() {
  return html`<label>
    Expires after
    <select name="expiry">
      ${Object.entries(EXPIRIES).map(([days, text]) =>
      html`<option value=${days} defaultSelected=${days === "30"}>${text}</option>`)}
    </select>
  </label>`;
}

export function addEntry(entry, days, note) {
  const expires = days === "never" ? null : new Date(Date.now() + days * 86400e3).toISOString();
  return change("POST", "allow", { entry, expires, note });
}

/** Without a note, each incident keeps its own. `entries` are those that an undo removes. */
async function decide(incidents, triage, note, entries = []) {
  await change("PATCH", "incidents", { ids: incidents.map(({ id }) => id), triage, note });
  async function undo() {
    for (const { id } of entries) await change("DELETE", `allow/${id}`);
    const before = Map.groupBy(incidents, (each) => JSON.stringify({ triage: each.triage, note: each.note }));
    for (const [fields, group] of before)
      await change("PATCH", "incidents", { ids: group.map(({ id }) => id), ...JSON.parse(fields) });
  }
  announce(
    `${counted(incidents.length, "incident")} ${triage === "new" ? "marked new" : TRIAGE[triage].toLowerCase()}`,
    undo,
  );
}

function Dismissal({ incidents, note, onClose }) {
  const [dialog, [error, setError], [allows, setAllows]] = [useRef(), useState(null), useState(false)];
  useLayoutEffect(() => dialog.current.showModal(), []);
  const offerOf = async ({ id }) => (await service.get(`incidents/${id}`)).allow_offer?.entry;
  const offered = useLoaded(() => Promise.all(incidents.map(offerOf)), [], false);
  const offers = [...new Set(offered.data?.filter(Boolean))];

  async function submit(event) {
    event.preventDefault();
    const form = new FormData(event.target);
    const [text, added] = [form.get("note"), []];
    try {
      const known = allows && new Set((await service.get("allow")).entries.map(({ id }) => id));
      for (const entry of allows ? form.get("entries").split(/\s+/).filter(Boolean) : []) {
        added.push(await addEntry(entry, form.get("expiry"), text));
      }
      await decide(
        incidents,
        "false-positive",
        text || undefined,
        added.filter(({ id }) => !known.has(id)),
      );
      dialog.current.close("done");
    } catch (failure) {
      setError(failure);
    }
  }

  return html`<dialog ref=${dialog} aria-labelledby="dismissal" onClose=${({ target }) => onClose(target.returnValue === "done")}>
    <form onSubmit=${submit}>
      <h2 id="dismissal">Dismiss ${counted(incidents.length, "incident")} as harmless</h2>
      <label>Note
        <input name="note" defaultValue=${note} maxlength=${LONGEST_NOTE}
        placeholder="Why it is harmless" autocomplete="off" />
      </label>
      ${
        offers.length > 0 &&
        html`<label class="check">
          <input type="checkbox" onChange=${({ target }) => setAllows(target.checked)} />
          Also allow this traffic, so that it raises no new incident
        </label>
        <fieldset disabled=${!allows}>
          <label>The narrowest ${offers.length > 1 ? "entries that cover them" : "entry that covers it"}
            <textarea name="entries" class="mono" rows=${Math.min(offers.length + 1, 8)} spellcheck=${false}
              defaultValue=${offers.join("\n")} />
          </label>
          <${Expiry} />
        </fieldset>`
      }
      ${offered.data?.includes(undefined) &&
        html`<p class="quiet">No entry is offered for an incident that has no one host, network or domain.</p>`}
      ${(error ?? offered.error) && html`<p class="problem" role="alert">${(error ?? offered.error).message}</p>`}
      <div class="actions">
        <button type="button" onClick=${() => dialog.current.close()}>Cancel</button>
        <button class="primary">${allows ? "Dismiss and allow" : "Dismiss"}</button>
      </div>
    </form>
  </dialog>`;
}

/** `targets` and `note` are functions, asked at the moment of a decision. */
export function Decisions({ targets, note, onDone, current, disabled }) {
  const [dismissing, setDismissing] = useState(null);

  function choose(triage) {
    const incidents = targets();
    if (!incidents.length) return false;
    if (triage === "false-positive") setDismissing(incidents);
    else decide(incidents, triage, note()).then(onDone, reportFailure);
    return true;
  }

  function closed(isDone) {
    setDismissing(null);
    if (isDone) onDone();
  }

  useShortcuts((key, isHeld) => !isHeld && Object.hasOwn(KEYS, key) && choose(KEYS[key]));
  const button = ([key, triage]) =>
    html`<button disabled=${disabled} aria-pressed=${current && current === triage} aria-keyshortcuts=${key}
      onClick=${() => choose(triage)}>${ACTIONS[triage]}</button>`;
  return html`<div class="actions">
      ${Object.entries(KEYS).map(button)}
      ${current !== "new" && html`<button disabled=${disabled} onClick=${() => choose("new")}>Mark new</button>`}
    </div>
    ${dismissing && html`<${Dismissal} incidents=${dismissing} note=${note()} onClose=${closed} />`}`;
}
