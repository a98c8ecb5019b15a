// The filter bar. It reads the URL and writes it, and holds nothing itself.

import { useSource } from "./data.js";
import { FAMILIES, SEVERITIES, titled, TRIAGE } from "./format.js";
import { html, useLayoutEffect, useRef, useState } from "./libraries.js";
import { go, href } from "./router.js";

const named = (values) => values.map((value) => [value, titled(value)]);
const CHOICES = {
  family: ["Family", [["", "Any"], ...named(FAMILIES)]],
  severity: ["Severity", [["", "Any"], ["critical,high", "High or critical"], ...named(SEVERITIES)]],
  triage: ["Triage", [["", "Not dismissed"], ...Object.entries(TRIAGE), ["allowed", "Allowed"], ["all", "All"]]],
  last: [
    "Time",
    [
      ["", "Any"],
      ["3600", "Last hour"],
      ["86400", "Last 24 hours"],
      ["604800", "Last 7 days"],
      ["range", "From, to…"],
    ],
  ],
  order: [
    "Order",
    [
      ["", "Most severe"],
      ["newest", "Newest"],
      ["oldest", "Oldest"],
    ],
  ],
  group: [
    "Group",
    [
      ["", "None"],
      ["host", "By host"],
    ],
  ],
};
const TRIAGE_QUERIES = {
  "": { triage: "new,acknowledged,confirmed", allowed: false },
  new: { triage: "new", allowed: false },
  allowed: { allowed: true },
  all: { triage: Object.keys(TRIAGE).join() },
};

/** The service's query for a view's. */
export function serviceQuery({ last, group, triage = "", ...query }, { withTriage = Boolean(triage) } = {}) {
  const byTriage = withTriage ? (TRIAGE_QUERIES[triage] ?? { triage }) : {};
  return { ...byTriage, ...query, ...(Number(last) > 0 && { last }) };
}

/** Uncontrolled, so that a refresh never overwrites what is being typed. */
function Field({ label, value = "", onChange, kind, ...attributes }) {
  const input = useRef();
  useLayoutEffect(() => void (input.current.value = value), [value]);
  const changed = ({ target }) => onChange(target.value.trim());
  return html`<label class=${kind}>${label}<input ref=${input} onChange=${changed} ...${attributes} /></label>`;
}

export function Filters({ route: { path, query }, choices }) {
  const { isLive } = useSource();
  const set = (changes) => go(path, { ...query, cursor: null, ...changes });
  const [isUnfolded, setUnfolded] = useState(false);
  const given = Object.keys(query).filter((name) => name !== "cursor").length;
  const hasRange = query.last === "range" || query.since || query.until;

  function choice(name) {
    const [label, listed] = CHOICES[name];
    const value = name === "last" && hasRange ? "range" : (query[name] ?? "");
    const all = listed.some(([each]) => each === value) ? listed : [...listed, [value, value]];
    const changed = ({ target }) => set({ [name]: target.value, ...(name === "last" && { since: null, until: null }) });
    return html`<label key=${name} class=${value && "set"}>
      ${label}
      <select aria-label=${label} onChange=${changed}>
        ${all.map(([each, text]) => html`<option value=${each} selected=${each === value}>${text}</option>`)}
      </select>
    </label>`;
  }

  const field = (name, label, attributes) =>
    html`<${Field} key=${name} label=${label} value=${query[name]}
      onChange=${(value) => set({ [name]: value })} ...${attributes} />`;
  return html`<div class="filters ${isUnfolded ? "" : "folded"}" role="search">
    ${field("host", "Host or network", { kind: "wide", id: "host-filter", type: "search",
      placeholder: "10.0.0.0/24", spellcheck: false })}
    <button class="unfold" aria-expanded=${isUnfolded} onClick=${() => setUnfolded(!isUnfolded)}>
      Filters${given > 0 && ` (${given})`}
    </button>
    ${choices.filter((name) => isLive || name !== "triage").map(choice)}
    ${hasRange && [field("since", "From (UTC)", { type: "datetime-local" }),
      field("until", "To (UTC)", { type: "datetime-local" })]}
    ${query.site && field("site", "Site")}
    ${given > 0 && html`<a href=${href(path)}>Clear</a>`}
  </div>`;
}
