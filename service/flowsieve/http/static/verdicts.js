import { badge, counted, element, explanation, find, number, table } from "./page.js";

const MOST_SHOWN = 100;
const ORDER = ["attack", "unscored", "benign", "skipped"];

function row([place, result]) {
  return [
    number(place + 1),
    element("span", "mono", result.id),
    badge(result.verdict),
    result.score?.toFixed(3),
    result.attack_type,
    result.error ?? explanation(result.explanation),
  ];
}

function show(name, ...content) {
  const card = find("#verdicts");
  card.replaceChildren(element("h2", "", "Verdicts ", element("span", "", name)), ...content);
  card.hidden = false;
  card.scrollIntoView({ block: "nearest" });
}

export function showNote(name, text, kind = "quiet") {
  show(name, element("p", kind, text));
}

export function showVerdicts(name, { model, results }) {
  const numbered = [...results.entries()];
  const groups = ORDER.map((kind) => numbered.filter(([, result]) => result.verdict === kind));
  const counts = ORDER.flatMap((kind, at) =>
    groups[at].length ? [badge(`${number(groups[at].length)} ${kind}`, kind), " "] : [],
  );
  const note =
    counted(results.length, "record") +
    (model ? `, scored by ${model.name}` : "") +
    (results.length > MOST_SHOWN ? `. Up to ${MOST_SHOWN} of each verdict are shown.` : ".");
  const rows = groups.flatMap((group) => group.slice(0, MOST_SHOWN)).map(row);
  show(
    name,
    element("p", "", ...counts, element("span", "quiet", note)),
    table(["Record", "Id", "Verdict", "Score", "Type", "Why"], rows),
  );
}
