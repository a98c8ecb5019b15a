// The frame around the views: navigation, signing in, and which view a URL names.

import { AllowEntries } from "./allow.js";
import { rowLinks, Source, useLoaded, useSource } from "./data.js";
import { Downloads, DropZone, FILES, useAnalysis } from "./files.js";
import { sourceOf } from "./findings.js";
import { Host, Hosts } from "./hosts.js";
import { Incident } from "./incident.js";
import { Incidents } from "./incidents.js";
import { Lead, Leads } from "./leads.js";
import { html, render, useErrorBoundary, useLayoutEffect, useRef, useState } from "./libraries.js";
import { Heading } from "./parts.js";
import { href, useListener, useRoute } from "./router.js";
import { events, hasToken, service, signIn, signOut } from "./service.js";
import { Service, Status, useHealth, Welcome } from "./status.js";
import { Toast } from "./toast.js";
import { useShortcuts } from "./triage.js";
import { FileSummary, Verdicts } from "./verdicts.js";

const SHARED_TABS = { hosts: "Hosts", incidents: "Incidents", leads: "Leads" };
const SERVICE_TABS = { ...SHARED_TABS, allow: "Allowed", files: "Files", service: "Service" };
const FINDINGS_TABS = { ...SHARED_TABS, verdicts: "Verdicts" };
const LISTS = { hosts: Hosts, incidents: Incidents, leads: Leads };
const ITEMS = { hosts: Host, incidents: Incident, leads: Lead };

function Tabs({ tabs, current = "hosts", prefix = "", label }) {
  const tab = ([name, text]) =>
    html`<a href=${href(name === "hosts" ? prefix : `${prefix}/${name}`)}
      aria-current=${name === current ? "page" : null}>${text}</a>`;
  return html`<nav class="tabs" aria-label=${label}>${Object.entries(tabs).map(tab)}</nav>`;
}

/** A fault in one view must not leave the whole page blank. */
function Guarded({ children }) {
  const [error] = useErrorBoundary((fault) => reportError(fault));
  return error ? html`<p class="problem" role="alert">This view could not be drawn: ${error.message}</p>` : children;
}

function View({ route, parts: [section = "hosts", name], more, ...props }) {
  const views = name ? ITEMS : { ...LISTS, ...more };
  if (!Object.hasOwn(views, section)) return html`<${Heading} title="There is no such page" />`;
  return html`<${Guarded} key="${section}/${name}"><${views[section]} route=${route} name=${name} ...${props} /><//>`;
}

function Frame({ route, header, children }) {
  const main = useRef();
  // As after a page load, the keyboard and a screen reader start at the top of a new view.
  useLayoutEffect(() => {
    if (document.activeElement !== document.body || route.parts.length) main.current.focus({ preventScroll: true });
  }, [route.path]);
  useLayoutEffect(() => scrollTo(0, 0), [route.path, route.query.cursor]);
  useShortcuts((key) => {
    const links = rowLinks();
    const at = links.indexOf(document.activeElement.closest(".row")?.querySelector(".main"));
    const target = { j: links[at + 1], k: links[at - 1], "/": document.getElementById("host-filter") }[key];
    target?.focus();
    return target;
  });
  return html`<header class="top">
      <a class="brand" href="#/"><img src=${document.querySelector("link[rel=icon]").href} alt="" />flowsieve</a>${header}
    </header>
    <main ref=${main} tabindex="-1">${children}</main>
    <${Toast} />`;
}

/** With no hosts to rank, the front page has the incidents, or else the verdicts. */
function Findings({ route, parts, actions, tabs }) {
  const { hosts, incidents } = useSource().findings;
  const shown = parts.length || hosts.length ? parts : [incidents.length ? "incidents" : "verdicts"];
  return html`${(tabs || !parts.length) && html`<${FileSummary} actions=${actions} isBrief=${parts.length > 0} />`}
    ${tabs && html`<${Tabs} tabs=${FINDINGS_TABS} current=${shown[0]} prefix=${FILES} label="Findings" />`}
    <${View} route=${route} parts=${shown} more=${{ verdicts: Verdicts }} />`;
}

function Files({ route, analysis }) {
  if (!analysis.source) {
    return html`<${Heading} title="Try files">
      They are analysed apart from the live incidents. Nothing is kept, and no alert is sent.
    <//>
      <section class="card"><${DropZone} analysis=${analysis} /></section>`;
  }
  return html`<${Source.Provider} value=${analysis.source}>
    <${Findings} tabs route=${route} parts=${route.parts.slice(1)} actions=${html`<${Downloads} analysis=${analysis} />`} />
  <//>`;
}

function FrontPage({ route, analysis, health }) {
  const isIdle = health.data?.now.flows === 0;
  const total = async (list) => (await service.get(list, { limit: 1 })).total;
  const { data: isEmpty } = useLoaded(
    async () => isIdle && !(await total("incidents")) && !(await total("leads")),
    [isIdle],
    isIdle,
  );
  return isEmpty ? html`<${Welcome} analysis=${analysis} />` : html`<${Hosts} route=${route} />`;
}

function Console({ route, onSignOut }) {
  const [health, analysis] = [useHealth(), useAnalysis()];
  const header = html`<${Tabs} tabs=${SERVICE_TABS} current=${route.parts[0]} label="Views" />
    <div class="actions">
      <${Status} health=${health} />${hasToken() && html`<button onClick=${onSignOut}>Sign out</button>`}
    </div>`;
  const parts = route.parts[0] === "files" ? ["files"] : route.parts;
  const more = { hosts: FrontPage, allow: AllowEntries, files: Files, service: Service };
  return html`<${Frame} route=${route} header=${header}>
    ${(health.data || health.error) &&
      html`<${View} route=${route} parts=${parts} more=${more} analysis=${analysis} health=${health} />`}
  <//>`;
}

function SignIn({ message, onToken }) {
  const field = useRef();
  useLayoutEffect(() => field.current.focus(), []);
  function submit(event) {
    event.preventDefault();
    onToken(field.current.value.trim());
  }
  return html`<main>
    <form class="card padded sign-in" onSubmit=${submit}>
      <${Heading} title="Sign in">
        This service needs its token, <code>FLOWSIEVE_TOKEN</code>. It is kept until this tab is closed.
      <//>
      <label>Token<input ref=${field} type="password" autocomplete="off" required /></label>
      ${message && html`<p class="problem" role="alert">${message}</p>`}
      <button class="primary">Sign in</button>
    </form>
  </main>`;
}

function Live() {
  const [route, [locked, setLocked]] = [useRoute(), useState(null)];
  function lock(message) {
    signOut();
    setLocked((already) => already ?? { message });
  }
  function unlock(token) {
    signIn(token);
    setLocked(null);
  }
  useListener(events, "refused", () => lock(hasToken() && "That token was refused"));
  return locked
    ? html`<${SignIn} message=${locked.message} onToken=${unlock} />`
    : html`<${Console} route=${route} onSignOut=${() => lock()} />`;
}

function Report({ source }) {
  const route = useRoute();
  const header = html`<${Tabs} tabs=${FINDINGS_TABS} current=${route.parts[0]} label="Views" /><span class="quiet">Report</span>`;
  return html`<${Source.Provider} value=${source}>
    <${Frame} route=${route} header=${header}><${Findings} route=${route} parts=${route.parts} /><//>
  <//>`;
}

const findings = document.getElementById("findings");
const page = findings
  ? html`<${Report} source=${sourceOf(JSON.parse(findings.textContent), "")} />`
  : html`<${Live} />`;
render(page, document.getElementById("console"));
