// A view is its URL: #/path?query.

import { useLayoutEffect, useState } from "./libraries.js";

export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = new URLSearchParams(given).toString().replace(/%2C|%2F|%3A/g, decodeURIComponent);
  return text && `?${text}`;
}

export const href = (path, query) => `#${path || "/"}${queryString(query)}`;

export function go(path, query) {
  location.hash = href(path, query);
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function currentRoute() {
  const [, path, search] = location.hash.match(/^#?([^?]*)(.*)$/s);
  const parts = path.split("/").filter(Boolean).map(decoded);
  return { path, parts, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useListener(window, "hashchange", () => setRoute(currentRoute()));
  return route;
}

export function useListener(target, type, listener) {
  useLayoutEffect(() => {
    target.addEventListener(type, listener);
    return () => target.removeEventListener(type, listener);
  });
}
