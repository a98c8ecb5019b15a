// Building blocks of the views.

import { resolved, useHref, useSource } from "./data.js";
import { ago, counted, moment, titled, TRIAGE } from "./format.js";
import { html, useEffect } from "./libraries.js";
import { href } from "./router.js";
import { save } from "./service.js";
import { reportFailure } from "./toast.js";

export const Badge = ({ kind, children }) => html`<span class="badge ${kind}">${children ?? titled(kind)}</span>`;
export const When = ({ at }) => html`<time datetime=${at} title="${moment(at)} UTC">${ago(at)}</time>`;
export const Nothing = ({ children }) => html`<p class="nothing">${children}</p>`;

// A date, or a number with its unit.
const UNBROKEN = /(\d{4}-\d\d-\d\d|\b\d[\d,.]* (?:s|[KMG]B|UTC)\b)/;

export const Reason = ({ text, kind }) =>
  html`<p class=${kind}>
    ${text?.split(UNBROKEN).map((part, at) => (at % 2 ? html`<span class="whole">${part}</span>` : part))}
  </p>`;

export function TriageState({ incident: { triage, allowed_by } }) {
  if (!useSource().isLive) return null;
  return html`<span class="state ${triage}">${TRIAGE[triage]}${allowed_by && ", allowed"}</span>`;
}

export function HostLink({ address, site, children, ...rest }) {
  return html`<a class="mono" href=${useHref()(`/hosts/${address}`, { site })} ...${rest}>${children ?? address}</a>`;
}

export function Heading({ title, children, before, actions }) {
  useEffect(() => void (document.title = `${title} · flowsieve`), [title]);
  return html`<div class="heading">
    <div>
      <h1>${before}${title}</h1>
      ${children && html`<p>${children}</p>`}
    </div>
    ${actions}
  </div>`;
}

export function Card({ title, note, actions, children, kind = "" }) {
  return html`<section class="card ${kind}" aria-label=${title}>
    <header><h2>${title} ${note && html`<span>${note}</span>`}</h2>${actions}</header>
    ${children}
  </section>`;
}

/** `children` is a function of the data, called once that has come. */
export function Loaded({ state: { data, error }, children }) {
  return html`${error && html`<p class="problem" role="alert">${error.message}</p>`}
  ${data ? children(data) : !error && html`<${Nothing}>Loading…<//>`}`;
}

/** At phone width each row becomes a block, with the headings as labels. */
export function Table({ headings, rows }) {
  const cell = (content, at) => html`<td data-label=${headings[at]}><div>${content}</div></td>`;
  return html`<table>
    <thead><tr>${headings.map((heading) => html`<th scope="col">${heading}</th>`)}</tr></thead>
    <tbody>${rows.map(([key, ...cells]) => html`<tr key=${key}>${cells.map(cell)}</tr>`)}</tbody>
  </table>`;
}

export function Facts({ facts }) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return html`<dl>${known.map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export function Export({ list, query: { cursor, limit, ...query } = {} }) {
  const source = useSource();
  const download = (format) =>
    source
      .exported(list, resolved(query), format)
      .then((blob) => save(`flowsieve-${list}.${format}`, blob), reportFailure);
  const button = (format) =>
    html`<button aria-label="Export ${format.toUpperCase()}" onClick=${() => download(format)}>${format.toUpperCase()}</button>`;
  return html`<div class="export"><span>Export</span>${source.formats.map(button)}</div>`;
}

// A cursor only leads forward, so the way back is remembered.
const earlierPages = new Map();

export function Pager({ route: { path, query }, page: { total, next_cursor }, noun }) {
  // Until the next page has come, this one's cursor is the URL's.
  if (next_cursor && next_cursor !== query.cursor) earlierPages.set(next_cursor, query.cursor);
  const link = (text, cursor) =>
    html`<a key=${text} class="button" href=${href(path, { ...query, cursor })}>${text}</a>`;
  return html`<nav class="pager" aria-label="Pages">
    <span>${counted(total, noun)}</span>
    ${query.cursor && link(earlierPages.has(query.cursor) ? "Previous" : "First", earlierPages.get(query.cursor))}
    ${next_cursor && link("Next", next_cursor)}
  </nav>`;
}
