// Filters that find the traffic of an incident or a lead in other tools.
// They end up in a shell or a query, so only addresses, numbers and plain domains go into them.

import { epoch } from "./format.js";
import { html, useRef, useState } from "./libraries.js";
import { Card } from "./parts.js";
import { announce } from "./toast.js";

const ADDRESS = /^[\da-f:.]+$/i;
const DOMAIN = /^[\w-]+(\.[\w-]+)*$/;
const MARGIN_SECONDS = 60;

function termsOf(finding) {
  const { evidence } = finding;
  // A record lists only the commonest values. With more than those, the term is left open,
  // except for a bot's controllers: without them the filter would match all that the host does.
  const isPartial =
    finding.family === "botnet" &&
    finding.attack_type !== "spam" &&
    evidence?.destinations > Object.keys(evidence?.top_destinations ?? {}).length;
  function listed(one, many, pattern) {
    const top = Object.keys(evidence?.[`top_${many}`] ?? {});
    const values =
      top.length && (evidence[many] <= top.length || (isPartial && one === "destination")) ? top : [finding[one] ?? ""];
    return values.every((value) => pattern.test(value)) ? values.map(String) : [];
  }
  const [sources, destinations] = [
    listed("source", "sources", ADDRESS),
    listed("destination", "destinations", ADDRESS),
  ];
  const protocols = Object.keys(evidence?.protocols ?? { [finding.protocol]: 1 });
  const protocol = protocols.length === 1 && ["tcp", "udp", "icmp"].includes(protocols[0]) ? protocols[0] : null;
  const domain = finding.attack_type === "dns-tunnel" && DOMAIN.test(finding.name ?? "") ? finding.name : null;
  const ports = protocol === "icmp" ? [] : listed("port", "ports", /^\d+$/);
  // Between known hosts the whole history is of interest. Otherwise the time narrows it down.
  const times = [
    Math.floor(epoch(finding.first_seen)) - MARGIN_SECONDS,
    Math.ceil(epoch(finding.last_seen)) + MARGIN_SECONDS,
  ];
  return {
    sources,
    destinations,
    ports,
    protocol,
    domain,
    isPartial,
    times: sources.length && destinations.length ? null : times,
  };
}

const quoted = (value) => `"${value}"`;
const all = (joint, ...terms) => terms.filter(Boolean).join(joint);
const anyOf = (values, joint, term) => (values.length > 1 ? `(${values.map(term).join(joint)})` : values.map(term)[0]);
const iso = (seconds) => new Date(seconds * 1000).toISOString();

const TOOLS = {
  Wireshark: ({ sources, destinations, ports, protocol, domain, times }) =>
    all(
      " && ",
      ...[sources, destinations].map((hosts) =>
        anyOf(hosts, " || ", (host) => `${host.includes(":") ? "ipv6" : "ip"}.addr == ${host}`),
      ),
      anyOf(
        ports.flatMap((port) => (protocol ? [protocol] : ["tcp", "udp"]).map((each) => `${each}.port == ${port}`)),
        " || ",
        String,
      ),
      protocol === "icmp" && "(icmp || icmpv6)",
      domain && `lower(dns.qry.name) contains "${domain}"`,
      times && `frame.time_epoch >= ${times[0]} && frame.time_epoch <= ${times[1]}`,
    ),
  Zeek({ sources, destinations, ports, protocol, domain, times }) {
    const test = all(
      " && ",
      anyOf(sources, " || ", (host) => `$3 == "${host}"`),
      anyOf(destinations, " || ", (host) => `$4 == "${host}"`),
      anyOf(ports, " || ", (port) => `$5 == ${port}`),
      protocol && `$6 == "${protocol}"`,
      domain && `index(tolower($7), "${domain}")`,
      times && `$1 >= ${times[0]} && $1 <= ${times[1]}`,
    );
    const [more, log] = domain ? ["query answers", "dns"] : ["duration orig_bytes resp_bytes conn_state", "conn"];
    return `zeek-cut ts uid id.orig_h id.resp_h id.resp_p proto ${more} < ${log}.log | awk -F'\\t' '${test}'`;
  },
  "Zeek JSON"({ sources, destinations, ports, protocol, domain, times }) {
    const test = all(
      " and ",
      anyOf(sources, " or ", (host) => `."id.orig_h" == "${host}"`),
      anyOf(destinations, " or ", (host) => `."id.resp_h" == "${host}"`),
      anyOf(ports, " or ", (port) => `."id.resp_p" == ${port}`),
      protocol && `.proto == "${protocol}"`,
      domain && `(.query // "" | ascii_downcase | endswith("${domain}"))`,
      // Zeek writes a time as a number or as ISO 8601.
      times &&
        `(.ts | (. >= ${times[0]} and . <= ${times[1]}) or (. >= "${iso(times[0])}" and . <= "${iso(times[1])}"))`,
    );
    return `jq -c 'select(${test})' ${domain ? "dns" : "conn"}.log`;
  },
  Splunk: ({ sources, destinations, ports, domain, times }) =>
    all(
      " ",
      anyOf(sources, " OR ", (host) => `src="${host}"`),
      anyOf(destinations, " OR ", (host) => `dest="${host}"`),
      anyOf(ports, " OR ", (port) => `dest_port=${port}`),
      domain && `query="*${domain}"`,
      times && `earliest=${times[0]} latest=${times[1]}`,
    ),
  Elastic: ({ sources, destinations, ports, domain, times }) =>
    all(
      " and ",
      sources.length && `source.ip: ${anyOf(sources, " or ", quoted)}`,
      destinations.length && `destination.ip: ${anyOf(destinations, " or ", quoted)}`,
      ports.length && `destination.port: ${anyOf(ports, " or ", String)}`,
      domain && `dns.question.name: *${domain}`,
      times && `@timestamp >= "${iso(times[0])}" and @timestamp <= "${iso(times[1])}"`,
    ),
};

export function Searches({ finding }) {
  const [[tool, setTool], code] = [useState("Wireshark"), useRef()];
  const terms = termsOf(finding);
  if (!terms.sources.length && !terms.destinations.length && !terms.ports.length) return null;

  // The clipboard is open only to pages on HTTPS or loopback.
  async function copy() {
    getSelection().selectAllChildren(code.current);
    const copied = await navigator.clipboard?.writeText(code.current.textContent).then(
      () => true,
      () => false,
    );
    announce(copied ? "Copied" : "Selected: press Ctrl-C to copy it");
  }

  const tab = (name) => html`<button aria-pressed=${name === tool} onClick=${() => setTool(name)}>${name}</button>`;
  return html`<${Card} title="Find it in your tools" actions=${html`<button onClick=${copy}>Copy</button>`}>
    <div class="padded">
      <div class="choices">${Object.keys(TOOLS).map(tab)}</div>
      <pre ref=${code}>${TOOLS[tool](terms)}</pre>
      ${terms.isPartial &&
        html`<p class="quiet">It has the ${terms.destinations.length} busiest of ${finding.evidence.destinations} destinations.</p>`}
    </div>
  <//>`;
}
