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

/** A function that draws data in `element`, but only when it has changed. It keeps the focus and the open folds. */
export function live(element, draw) {
  const stops = () => [...element.querySelectorAll("a, button, input, summary, [tabindex]")];
  const folds = () => [...element.querySelectorAll("details[data-key]")];
  let shown;
  return (data) => {
    const latest = JSON.stringify(data);
    if (latest === shown) return;
    shown = latest;
    const place = stops().indexOf(document.activeElement);
    const open = folds().filter((each) => each.open).map((each) => each.dataset.key);
    fill(element, draw(data));
    for (const each of folds()) each.open ||= open.includes(each.dataset.key);
    stops()[place]?.focus({ preventScroll: true });
  };
}

/** Its content is made only when it is first opened. `key` tells it from the others when it is drawn again. */
export function fold(key, summary, content) {
  const inside = el("div");
  const details = el("details", { "data-key": key }, el("summary", summary), inside);
  details.addEventListener("toggle", () => fill(inside, content()), { once: true });
  return details;
}

/** One that is unavailable still takes the focus, so that the keyboard does not lose its place. */
export function button(words, action, attributes = {}) {
  const element = el("button", { type: "button", "aria-disabled": !action, ...attributes }, words);
  element.onclick = action || null;
  return element;
}

export function pager(label, number, pages, go) {
  const box = el("input", { type: "number", min: 1, max: pages, value: number, "aria-label": "Page" });
  box.onchange = () => go(Math.min(Math.max(Math.trunc(box.valueAsNumber) || 1, 1), pages));
  return (pages > 1 || number > 1) && el(
    "nav.pager",
    { "aria-label": label },
    button("←", number > 1 && (() => go(Math.min(number - 1, pages))), { "aria-label": "Previous page" }),
    box,
    el("span.quiet", `of ${count(pages)}`),
    button("→", number < pages && (() => go(number + 1)), { "aria-label": "Next page" }),
  );
}

export const link = (path, ...children) => el("a", { href: `#/${path}` }, children);
export const note = (...children) => el("div.quiet", children);
export const joined = (items, separator) => items.filter(Boolean).map((item, at) => [at > 0 && separator, item]);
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
export const capital = (words) => `${words[0].toUpperCase()}${words.slice(1)}`;
export const sentence = (words) => capital(/[.?!…]$/.test(words) ? words : `${words}.`);
