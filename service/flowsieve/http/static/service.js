// The running service, as a source of what the views show. findings.js has the other source.

import { queryString } from "./router.js";

const PATIENCE_MS = 15000;

/** "refused": the service wants another token. "changed": every view should ask again. */
export const events = new EventTarget();

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const signIn = (token) => sessionStorage.setItem("token", token);
export const signOut = () => sessionStorage.removeItem("token");

function authorization() {
  if (!hasToken()) return {};
  // A header holds bytes, and no control characters. The service compares the token's UTF-8.
  const bytes = new TextEncoder().encode(sessionStorage.getItem("token").replace(/\p{Cc}/gu, " "));
  return { Authorization: `Bearer ${Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")}` };
}

export async function ask(path, query, { headers, ...options } = { signal: AbortSignal.timeout(PATIENCE_MS) }) {
  const reply = await fetch(path + queryString(query), {
    ...options,
    headers: { ...headers, ...authorization() },
  }).catch(() => {
    throw new Error("No answer from the service");
  });
  if (reply.ok) return reply;
  // 431: the token is too long to be one.
  if ([401, 431].includes(reply.status)) events.dispatchEvent(new Event("refused"));
  const problem = await reply.json().catch(() => ({}));
  throw new Error(problem.detail ?? `HTTP ${reply.status}`);
}

export async function change(method, path, content) {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  const reply = await ask(path, {}, options);
  events.dispatchEvent(new Event("changed"));
  return reply.status === 204 ? null : reply.json();
}

export function save(name, blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

export const service = {
  isLive: true,
  prefix: "",
  formats: ["csv", "json"],
  get: async (path, query) => (await ask(path, query)).json(),
  exported: async (path, query, format) => (await ask(path, { ...query, export: format }, {})).blob(),
};
