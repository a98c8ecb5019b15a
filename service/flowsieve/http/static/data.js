// Keeping a view up to date without disturbing the person who is reading it.

import { createContext, options, useContext, useEffect, useState } from "./libraries.js";
import { href } from "./router.js";
import { events, service } from "./service.js";

const REFRESH_MS = 3000;

export const Source = createContext(service);
export const useSource = () => useContext(Source);

/** Gives a function like `href`, for links that stay within the source. */
export function useHref() {
  const { prefix } = useSource();
  return (path, query) => href(prefix + path, query);
}

/** Calls `load` when `key` changes and, if `repeats`, every few seconds and after each change. */
export function useLoaded(load, key, repeats = true) {
  const [state, setState] = useState({});
  useEffect(() => {
    let [latest, timer] = [0, null];
    async function refresh() {
      clearTimeout(timer);
      const turn = ++latest;
      if (turn === 1 || !document.hidden) {
        const outcome = await load().then(
          (data) => ({ data }),
          (error) => ({ error }),
        );
        if (turn !== latest) return;
        // What was shown stays through a failure, unless it belongs to another query.
        setState((before) => ({ data: turn === 1 ? undefined : before.data, ...outcome }));
      }
      if (repeats) timer = setTimeout(refresh, REFRESH_MS);
    }
    refresh();
    events.addEventListener("changed", refresh);
    return () => {
      latest = NaN;
      clearTimeout(timer);
      events.removeEventListener("changed", refresh);
    };
  }, key);
  return state;
}

/** `last`, in seconds, becomes `since` anew at each request. */
export const resolved = ({ last, ...query }) =>
  last ? { ...query, since: Math.round(Date.now() / 1000 - last) } : query;

export function useQuery(path, query = {}) {
  const source = useSource();
  return useLoaded(() => source.get(path, resolved(query)), [source, path, JSON.stringify(query)], source.isLive);
}

export const rowLinks = () => [...document.querySelectorAll(".row .main")].filter((link) => link.checkVisibility());

// Browsers drop the selection in a text that changes, and the focus of an element that moves.
options.debounceRendering = (draw) =>
  queueMicrotask(() => {
    const [selection, focused] = [getSelection(), document.activeElement];
    const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
    const row = focused.closest(".row");
    const place = row ? rowLinks().indexOf(row.querySelector(".main")) : -1;
    draw();
    if (document.activeElement === document.body && focused !== document.body) {
      const heir = focused.isConnected ? focused : place >= 0 && (rowLinks()[place] ?? rowLinks().at(-1));
      if (heir) heir.focus({ preventScroll: true });
    }
    const hasMoved = selection.anchorOffset !== anchorOffset || selection.focusOffset !== focusOffset;
    if (!isCollapsed && hasMoved && anchorNode.isConnected && focusNode.isConnected) {
      const within = (node, offset) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
      selection.setBaseAndExtent(...within(anchorNode, anchorOffset), ...within(focusNode, focusOffset));
    }
  });
