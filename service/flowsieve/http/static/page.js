// Building blocks. Strings only ever become text nodes, so a flow's text stays text.

export const find = (selector) => document.querySelector(selector);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

export const badge = (text, kind = text) => element("span", `badge ${kind}`, text);

export function table(headings, rows) {
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const head = element("thead", "", line("th", headings));
  const body = element("tbody", "", ...rows.map((cells) => line("td", cells)));
  return element("div", "scroll", element("table", "", head, body));
}

export function number(value) {
  const digits = Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en", digits);
}

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function shown(value) {
  if (value === null || value === "") return "blank";
  return typeof value === "number" ? number(value) : value;
}

export function explanation(reasons) {
  const lines = (reasons ?? []).map(({ field, value, typical, usual }) => {
    const range = [...new Set(usual.map(shown))].join(typeof typical === "string" ? " or " : " to ");
    const note = element("span", "quiet", ` (usually ${range})`);
    return element("li", "", element("code", "", field), ` is ${shown(value)}`, note);
  });
  return element("ul", "reasons", ...lines);
}
