import { badge, counted, element, explanation, find, number, table } from "./page.js";

const MOST_SHOWN = 200;
const SEVERITIES = ["critical", "high", "medium", "low"];
let drawn = new Map();

const moment = (iso) => iso.slice(0, 19).replace("T", " ");

function endpoint(address, port) {
  if (port === null || address === null) return address ?? "";
  return `${address.includes(":") ? `[${address}]` : address}:${port}`;
}

function hosts({ source, destination, port, evidence }) {
  if (!evidence.sources && !evidence.destinations) return "no addresses";
  const target = destination ? endpoint(destination, port) : counted(evidence.destinations, "host");
  return `${source ?? counted(evidence.sources, "source")} → ${target}`;
}

function sampleRow(sample) {
  const ends = [
    endpoint(sample.source, sample.source_port),
    endpoint(sample.destination, sample.destination_port),
  ];
  const lines = [ends.filter(Boolean).join(" → "), sample.id, sample.community_id].filter(Boolean);
  return [
    element("div", "mono", ...lines.map((line) => element("div", "", line))),
    badge(sample.verdict),
    explanation(sample.explanation),
  ];
}

function facts({ id, technique, first_seen, last_seen, evidence }) {
  const commonest = (counts) => Object.keys(counts).join(", ");
  const entries = Object.entries({
    Seen: `${moment(first_seen)} to ${moment(last_seen)} UTC`,
    "ATT&CK": technique && `${technique.id} ${technique.name}`,
    "Top sources": evidence.sources > 1 && commonest(evidence.top_sources),
    "Top targets": evidence.destinations > 1 && commonest(evidence.top_destinations),
    Incident: id,
  });
  const pair = ([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : []);
  return element("dl", "", ...entries.flatMap(pair));
}

function draw(incident) {
  const summary = element(
    "summary",
    "",
    badge(incident.status === "open" ? incident.severity : incident.status),
    element("strong", "", incident.family),
    element("span", "mono", hosts(incident)),
    element("span", "quiet", counted(incident.flows, "flow")),
    element("span", "reason", incident.reason),
  );
  const samples = table(["Sample flow", "Verdict", "Why"], incident.samples.map(sampleRow));
  return element("details", "", summary, facts(incident), samples);
}

function byUrgency(one, other) {
  const rank = ({ status, severity }) => (status === "open" ? SEVERITIES.indexOf(severity) : 9);
  return rank(one) - rank(other) || other.last_seen.localeCompare(one.last_seen);
}

export function showIncidents(incidents) {
  const open = incidents.filter(({ status }) => status === "open").length;
  const hidden = incidents.length > MOST_SHOWN ? `, the ${MOST_SHOWN} most urgent shown` : "";
  find("#incident-count").textContent = `${number(open)} open${hidden}`;

  // An unchanged incident keeps its element, and so the reader's selection and focus.
  const earlier = drawn;
  drawn = new Map();
  for (const incident of incidents.toSorted(byUrgency).slice(0, MOST_SHOWN)) {
    const [known, content] = [earlier.get(incident.id), JSON.stringify(incident)];
    const node = known?.content === content ? known.node : draw(incident);
    node.open = known?.node.open ?? false;
    drawn.set(incident.id, { content, node });
  }
  const list = find("#incidents");
  const nodes = [...drawn.values()].map(({ node }) => node);
  for (const child of [...list.children]) if (!nodes.includes(child)) child.remove();
  nodes.forEach((node, at) => list.children[at] === node || list.insertBefore(node, list.children[at] ?? null));
  if (!nodes.length) list.append(element("p", "quiet", "None so far."));
}
