// Values as people read them. Times are UTC, as in the reasons and the alerts.

export const SEVERITIES = ["critical", "high", "medium", "low"];
export const TRIAGE = {
  new: "New",
  acknowledged: "Acknowledged",
  confirmed: "Confirmed",
  "false-positive": "Dismissed",
};
export const FAMILIES = [
  ...["botnet", "brute-force", "dos", "exfiltration", "exploit", "infiltration"],
  ...["lateral-movement", "scan", "web-attack", "unknown"],
];

const EXACT_UP_TO = 1024;
const SPANS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];
const SIZES = [
  ["GB", 1e9],
  ["MB", 1e6],
  ["KB", 1e3],
];
const CAPITALS = { dns: "DNS", icmp: "ICMP", dos: "DoS" };

export function number(value) {
  const digits = Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en", digits);
}

export const counted = (count, noun) => `${number(count)}\u00a0${noun}${count === 1 ? "" : "s"}`;

/** An incident counts its hosts and ports exactly only up to a limit. */
export const estimated = (count, noun) =>
  count < EXACT_UP_TO ? counted(count, noun) : `about ${counted(Math.round(count / 100) * 100, noun)}`;

function inUnits(value, units, smallest, atLeast) {
  const [unit, scale] = units.find(([, each]) => value >= atLeast * each) ?? [smallest, 1];
  return `${number(value / scale)}\u00a0${unit}`;
}

export const span = (seconds) => inUnits(seconds, SPANS, "s", 3);
export const size = (bytes) => inUnits(bytes, SIZES, "B", 1);
export const moment = (iso) => iso.slice(0, 19).replace("T", " ");
export const epoch = (iso) => Date.parse(iso) / 1000;

export function ago(iso) {
  const seconds = Date.now() / 1000 - epoch(iso);
  if (seconds < -60 || seconds > 7 * 86400) return moment(iso).slice(0, 16);
  const [unit, scale] = SPANS.find(([, each]) => seconds >= each) ?? [];
  return unit ? `${Math.floor(seconds / scale)}\u00a0${unit} ago` : "just now";
}

export function titled(name) {
  const words = name.replaceAll("-", " ").replace(/\b(dns|icmp|dos)\b/, (word) => CAPITALS[word]);
  return words.charAt(0).toUpperCase() + words.slice(1);
}

// A lead without an attack type was never called an attack, so its family is only a likeness.
export const titleOf = ({ attack_type, family, factors }) => titled(attack_type || (factors ? "conversation" : family));

export function endpoint(address, port) {
  if (port == null || !address) return address ?? "";
  return `${address.includes(":") ? `[${address}]` : address}:${port}`;
}

export function explained({ field, value, typical, usual, text }) {
  const shown = (each) => (typeof each === "number" ? number(each) : each || "blank");
  const range = [...new Set(usual.map(shown))].join(typeof typical === "string" ? " or " : " to ");
  return { field, value: shown(value), range, text };
}
