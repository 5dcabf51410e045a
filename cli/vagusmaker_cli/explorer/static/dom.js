// Building the page. Strings only ever become text nodes, so untrusted text cannot become markup.

/** An element such as `el("p.quiet", { title }, "text", child)`. Null and false children are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** A function that draws data in `element`, but only when it has changed, and keeps the keyboard focus. */
export function live(element, draw) {
  const stops = () => [...element.querySelectorAll("a, button, summary, [tabindex]")];
  let shown;
  return (data) => {
    const latest = JSON.stringify(data);
    if (latest === shown) return;
    shown = latest;
    const place = stops().indexOf(document.activeElement);
    fill(element, draw(data));
    stops()[place]?.focus({ preventScroll: true });
  };
}

export const card = (title, ...children) => el("section.card", { "aria-label": title }, el("h2", title), children);
export const badge = (tone, words) => el(`span.badge.${tone}`, words);
/** Someone else's text: in full, in a box that scrolls, or else its first two lines. */
export const text = (words) => el("div.text", { dir: "auto", tabindex: 0 }, words);
export const clip = (words) => el("span.clip", { dir: "auto" }, words);
export const facts = (...pairs) =>
  el("dl.facts", pairs.filter(Boolean).map(([name, ...value]) => el("div", el("dt", name), el("dd", value))));

/** On a phone each row becomes a block, in which every cell shows its heading. */
export function table(headings, rows) {
  const cell = (content, column) => el("td", { "data-heading": headings[column] }, content);
  return el(
    "table.stacks",
    el("thead", el("tr", headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", rows.map((row) => el("tr", row.map(cell)))),
  );
}

export const count = (number) => BigInt(number).toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;
export const decimal = (number) => number.toLocaleString("en", { maximumFractionDigits: 2 });
/** Rounded down, so that 100% means all. */
export const percent = (part, whole) => `${Math.floor((1000 * part) / whole) / 10}%`;
export const moment = (seconds) =>
  new Date(1000 * seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
export const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1).replace(/\.$/, "")}.`;
