import { showIncidents } from "./incidents.js";
import { badge, counted, element, find } from "./page.js";
import { showRates } from "./rates.js";
import { showNote, showVerdicts } from "./verdicts.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;

class SignInNeeded extends Error {}

async function ask(path, options) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/octet-stream" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const reply = await fetch(path, { ...options, headers });
  if (reply.status === 401) throw new SignInNeeded(token ? "That token was refused" : "Signed out");
  if (!reply.ok) {
    const problem = await reply.json().catch(() => ({}));
    throw new Error(problem.detail ?? `HTTP ${reply.status}`);
  }
  return reply;
}

function showStatus(text, kind) {
  find("#status").textContent = text;
  document.body.className = kind;
}

function showModels(models) {
  const item = ({ name, version, provider, inputs, classes }) =>
    element(
      "li",
      "",
      element("strong", "", name),
      badge(provider.replace("ExecutionProvider", ""), "device"),
      element("span", "quiet", `${counted(inputs.length, "input")}, ${counted(classes.length, "attack type")}`),
      element("span", "quiet mono", version),
    );
  find("#models").replaceChildren(...models.map(item));
}

async function refresh() {
  const options = { signal: AbortSignal.timeout(PATIENCE_MS) };
  try {
    showRates(await (await ask("metrics", options)).text());
    showModels((await (await ask("models", options)).json()).models);
    showIncidents((await (await ask("incidents", options)).json()).incidents);
    const ready = (await fetch("readyz", options)).ok;
    showStatus(ready ? "Live" : "Flows cannot be scored", ready ? "live" : "failing");
    find("main").hidden = false;
    find("#sign-in").hidden = true;
  } catch (error) {
    if (error instanceof SignInNeeded) {
      showStatus(error.message, "failing");
      find("main").hidden = true;
      find("#sign-in").hidden = false;
    } else {
      showStatus(`No answer from the service: ${error.message}`, "failing stale");
    }
  }
}

async function keepRefreshing() {
  if (!document.hidden && find("#sign-in").hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

let latestFile = null;

async function classify(file) {
  if (!file) return;
  latestFile = file;
  showNote(file.name, "Classifying…");
  try {
    const reply = await (await ask("classify?explain=true", { method: "POST", body: file })).json();
    if (file === latestFile) showVerdicts(file.name, reply);
  } catch (error) {
    if (file === latestFile) showNote(file.name, error.message, "error");
  }
}

find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", find("#token").value.trim());
  event.target.reset();
  refresh();
});
find("#file").addEventListener("change", ({ target }) => {
  classify(target.files[0]);
  target.value = "";
});
// Anywhere on the page, since a near miss would make the browser open the file.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  classify(event.dataTransfer.files[0]);
});
keepRefreshing();
