// What became of each file, and examples of the verdicts.

import { useSource } from "./data.js";
import { counted, moment, number } from "./format.js";
import { html } from "./libraries.js";
import { Badge, Card, Heading, Nothing, Table } from "./parts.js";
import { href } from "./router.js";
import { Flow } from "./rows.js";

const VERDICTS = ["attack", "unscored", "benign"];

export function FileSummary({ actions, isBrief }) {
  const { files, errors, created, incidents, total_incidents } = useSource().findings;
  const hasFlows = files.some(({ verdicts }) => VERDICTS.some((each) => verdicts[each]));
  const count = ([verdict, records]) =>
    records > 0 &&
    html`<${Badge} kind=${verdict}>${number(records)} ${verdict === "skipped" ? "not flows" : verdict}<//>`;
  const file = ({ name, verdicts, warnings }) => html`<li>
    <span class="mono">${name}</span>
      <span class="tags">${Object.values(verdicts).some(Boolean) ? Object.entries(verdicts).map(count) : "empty"}</span>
    ${warnings.map((warning) => html`<p class="quiet">${warning}</p>`)}
  </li>`;
  const note = `analysed ${moment(created)} UTC${errors.length ? `; ${errors.length} could not be read` : ""}`;
  const card = { title: counted(files.length, "file"), note, actions, kind: "files" };
  if (isBrief) return html`<${Card} ...${card} />`;
  return html`<${Card} ...${card}>
    ${errors.map((error) => html`<p class="problem" role="alert">${error}</p>`)}
    ${!hasFlows && html`<p class="problem">No flow was found, so nothing is known to be benign.</p>`}
    ${total_incidents > incidents.length &&
      html`<p class="problem">
      Of ${number(total_incidents)} incidents, the ${number(incidents.length)} most severe are listed.
    </p>`}
    <ul tabindex=${files.length > 4 ? 0 : null}>${files.map(file)}</ul>
  <//>`;
}

const row = (each, at) => [
  at,
  html`<${Badge} kind=${each.verdict} /> <div class="whole">${each.attack_type}</div>`,
  html`<span class="whole">${each.score?.toFixed(3)}</span>`,
  html`<div class="mono">
    <${Flow} flow=${each} />
    <div class="quiet">${each.start && moment(each.start)}</div>
  </div>`,
  html`<span class="quiet">${each.file}, record ${number(each.record)}</span> <div class="mono">${each.id}</div>`,
  each.error ??
    (each.explanation && html`<ul>${each.explanation.split("; ").map((reason) => html`<li>${reason}</li>`)}</ul>`),
];

export function Verdicts({ route: { path, query } }) {
  const { verdicts, attack_types, files } = useSource().findings;
  const total = (verdict) => files.reduce((sum, file) => sum + file.verdicts[verdict], 0);
  const kinds = [...Object.entries(attack_types), ...VERDICTS.slice(1).map((each) => [each, total(each)])].filter(
    ([, count]) => count,
  );
  const shown = verdicts
    .filter((each) => !query.kind || (each.attack_type ?? each.verdict) === query.kind)
    .sort((one, other) => VERDICTS.indexOf(one.verdict) - VERDICTS.indexOf(other.verdict) || other.score - one.score);
  const choice = (kind, text) =>
    html`<a class="button" aria-current=${kind === query.kind} href=${href(path, { kind })}>${text}</a>`;
  return html`<${Heading} title="Verdicts">Examples of each kind. Times are UTC.<//>
    <div class="choices">
      ${choice(undefined, "All")}
      ${kinds.map(([kind, count]) => choice(kind, `${kind}: ${number(count)}`))}
    </div>
    <section class="card verdicts">
      ${shown.length
        ? html`<${Table} headings=${["Verdict", "Score", "Flow", "Record", "Why"]} rows=${shown.map(row)} />`
        : html`<${Nothing}>None.<//>`}
    </section>`;
}
