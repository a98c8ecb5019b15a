// A line at the foot of the window that says what was just done, or what failed.

import { html, useEffect, useState } from "./libraries.js";
import { useListener } from "./router.js";

const SHOWN_MS = 12000;
const messages = new EventTarget();
const show = (detail) => messages.dispatchEvent(new CustomEvent("message", { detail }));

export const announce = (text, undo) => show({ text, undo });
export const reportFailure = (error) => show({ text: error.message, failed: true });

export function Toast() {
  const [message, setMessage] = useState(null);
  useListener(messages, "message", ({ detail }) => setMessage(detail));
  useEffect(() => {
    const timer = setTimeout(() => setMessage(null), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [message]);
  const undo = () => message.undo().then(() => announce("Undone"), reportFailure);
  return html`<div aria-live="polite">
    ${
      message &&
      html`<p class="toast ${message.failed ? "failed" : ""}">
      <span>${message.text}</span>${message.undo && html`<button onClick=${undo}>Undo</button>`}
    </p>`
    }
  </div>`;
}
