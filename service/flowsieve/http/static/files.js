// Trying files. The service keeps nothing of them, so a download sends them again.

import { sourceOf } from "./findings.js";
import { html, useRef, useState } from "./libraries.js";
import { go, useListener } from "./router.js";
import { ask, save } from "./service.js";
import { announce, reportFailure } from "./toast.js";

export const FILES = "/files";

function send(files, query) {
  const body = new FormData();
  for (const file of files) body.append("file", file);
  return ask("analyse", query, { method: "POST", body });
}

/** Gives the latest analysis, and `analyse`, which takes files or a promise of them. */
export function useAnalysis() {
  const [[state, setState], latest] = [useState({}), useRef()];

  async function analyse(chosen) {
    latest.current = chosen;
    setState({ isRunning: true });
    go(FILES);
    try {
      const files = await chosen;
      const source = sourceOf(await (await send(files)).json(), FILES);
      if (latest.current === chosen) setState({ files, source });
    } catch (error) {
      if (latest.current === chosen) setState({ error });
    }
  }

  // Anywhere on the page, since a near miss would make the browser open the file.
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  useListener(document, "dragover", (event) => hasFiles(event) && event.preventDefault());
  useListener(document, "drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    const hasFolder = [...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory);
    analyse(
      hasFolder
        ? Promise.reject(new Error("Open the folder, and drop the files in it."))
        : [...event.dataTransfer.files],
    );
  });
  return { ...state, analyse, clear: () => setState({}) };
}

async function sampleFiles() {
  return [new File([await (await ask("console/sample.csv.gz")).blob()], "invented-day.csv.gz")];
}

export function DropZone({ analysis: { analyse, isRunning, error } }) {
  function chosen({ target }) {
    if (target.files.length) analyse([...target.files]);
    target.value = "";
  }
  return html`<div class="padded">
    <label class="drop" aria-busy=${Boolean(isRunning)}>
      <input type="file" multiple onChange=${chosen} />
      <strong aria-live="polite">${isRunning ? "Analysing…" : "Drop or choose files"}</strong>
      <span>Zeek, Suricata or NetFlow records, or packet captures. Several are read together.</span>
    </label>
    ${error && html`<p class="problem" role="alert">${error.message}</p>`}
    <div class="actions">
      <button class="primary" onClick=${() => analyse(sampleFiles())}>Try the sample</button>
      <span class="quiet">An invented day in a small office, with a few attacks.</span>
    </div>
  </div>`;
}

export function Downloads({ analysis: { files, clear } }) {
  async function download(format, name) {
    announce("Preparing the download…");
    save(name, await (await send(files, { export: format })).blob());
    announce(`Saved ${name}`);
  }
  return html`<div class="actions">
    <button onClick=${() => download("csv", "flowsieve-verdicts.csv").catch(reportFailure)}>Download verdicts</button>
    <button onClick=${() => download("html", "flowsieve-report.html").catch(reportFailure)}>Download report</button>
    <button onClick=${clear}>Try other files</button>
  </div>`;
}
