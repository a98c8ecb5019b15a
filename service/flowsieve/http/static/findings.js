// The findings of dropped files or of a report, as a source that answers as the service would.

import { epoch, SEVERITIES } from "./format.js";

function parseAddress(text) {
  const fail = () => {
    throw new Error(`host: '${text}' is not an address or a network`);
  };
  if (!text.includes(":")) {
    if (!/^\d+(\.\d+){3}$/.test(text) || text.split(".").some((part) => part > 255)) fail();
    return { bits: 32, value: text.split(".").reduce((sum, part) => (sum << 8n) + BigInt(part), 0n) };
  }
  if (!URL.canParse(`http://[${text}]`)) fail();
  const halves = new URL(`http://[${text}]`).hostname.slice(1, -1).split("::");
  const [head, tail = []] = halves.map((half) => half.split(":").filter(Boolean));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  return { bits: 128, value: groups.reduce((sum, group) => (sum << 16n) + BigInt(`0x${group}`), 0n) };
}

function inNetwork(text) {
  const [first, length] = text.trim().split("/");
  const network = parseAddress(first);
  if (length !== undefined && !(/^\d+$/.test(length) && length <= network.bits)) parseAddress(text);
  const shift = BigInt(network.bits - (length ?? network.bits));
  return (host) => {
    const { bits, value } = parseAddress(host);
    return bits === network.bits && value >> shift === network.value >> shift;
  };
}

const addressesOf = ({ source, destination, evidence }) =>
  [source, destination, ...Object.keys({ ...evidence?.top_sources, ...evidence?.top_destinations })]
    .concat(evidence?.own_hosts)
    .filter(Boolean);

function matching(items, query) {
  const networks = query.host?.split(",").filter(Boolean).map(inNetwork);
  const seconds = (time) => (typeof time === "number" ? time : epoch(/Z|\+/.test(time) ? time : `${time}Z`));
  return items.filter(
    (item) =>
      ["id", "family", "severity", "site"].every((key) => !query[key] || query[key].split(",").includes(item[key])) &&
      (!query.listed_under || query.listed_under === (item.host ?? "none")) &&
      (!query.since || epoch(item.last_seen) >= seconds(query.since)) &&
      (!query.until || epoch(item.first_seen) <= seconds(query.until)) &&
      (!networks || addressesOf(item).some((address) => networks.some((has) => has(address)))),
  );
}

const newest = (one, other) => epoch(other.first_seen) - epoch(one.first_seen);
const ORDERS = {
  newest,
  oldest: (one, other) => newest(other, one),
  severity: (one, other) => SEVERITIES.indexOf(one.severity) - SEVERITIES.indexOf(other.severity) || newest(one, other),
};

export function sourceOf(findings, prefix) {
  const lists = {
    incidents: (query) => matching(findings.incidents, query).sort(ORDERS[query.order] ?? newest),
    leads: (query) => matching(findings.leads, query),
    hosts(query) {
      const wanted = new Set([...lists.incidents(query), ...lists.leads(query)].map(({ host }) => host));
      return findings.hosts.filter(({ host }) => wanted.has(host));
    },
  };
  const items = {
    incidents(id) {
      const [incident] = lists.incidents({ id });
      if (!incident) throw new Error("These files have no such incident");
      return incident;
    },
    hosts(host) {
      const [incidents, leads] = [lists.incidents({ host }), lists.leads({ host })];
      const peers = findings.hosts.find((each) => each.host === host)?.peers ?? [];
      const names = [...new Set([...incidents, ...leads, ...peers].map(({ name }) => name).filter(Boolean))];
      return { host, incidents, leads, peers, names, total_incidents: incidents.length, total_leads: leads.length };
    },
  };

  async function get(path, { cursor = 0, limit = Infinity, ...query } = {}) {
    const [name, key] = path.split("/");
    if (key) return items[name](decodeURIComponent(key));
    const [all, end] = [lists[name](query), Number(cursor) + Number(limit)];
    return { [name]: all.slice(cursor, end), total: all.length, next_cursor: end < all.length ? String(end) : null };
  }

  const exported = async (path, query) =>
    new Blob([JSON.stringify(await get(path, query))], { type: "application/json" });
  return { isLive: false, prefix, formats: ["json"], findings, get, exported };
}
