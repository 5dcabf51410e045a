// Which view is shown: the secret's form, a row (#/KEY), or the list to record (#/record).

import { count, el, fill, sentence } from "../dom.js";
import { call, isHolding, save, secret } from "./link.js";
import { recordView } from "./record.js";
import { rowView } from "./row.js";

const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
let turn = 0;

/** What the views share. */
const desk = {
  rows: [],
  go(place) {
    if (location.hash === `#/${place}`) return show();
    // From now on, keys must not reach the view that is being left.
    main.inert = true;
    location.hash = `#/${place}`;
  },
  tally() {
    const answered = this.rows.filter((row) => row.answered).length;
    const words = this.rows.length ? `${count(answered)} of ${count(this.rows.length)} answered, not yet recorded` : "nothing waits";
    fill(document.querySelector("#standing"), el("bdi", this.title), ` · ${words}`);
  },
  /** Without an error, it takes the last one away. */
  warn(error, lead = "") {
    if (error?.status === 401) return draw(secretView("The command has been started again, so it has a new secret."));
    fill(trouble, error && lead + sentence(error.message));
  },
};

function draw(view) {
  fill(trouble);
  fill(main, view).inert = false;
  scrollTo(0, 0);
  // On a phone, a focused box would bring up the keyboard over the row.
  const box = matchMedia("(pointer: coarse)").matches ? null : main.querySelector("[data-first]");
  (box ?? main.querySelector("h1")).focus({ preventScroll: true });
  document.title = `${main.querySelector("h1").textContent} · VagusMaker review`;
}

async function show() {
  const mine = ++turn;
  if (!secret.get()) return draw(secretView());
  try {
    const view = await load(location.hash.slice(2));
    if (mine === turn) draw(view);
  } catch (error) {
    if (mine !== turn) return;
    main.inert = false;
    if (error.status === 401) draw(secretView("That is not the secret. The command prints a new one each time it starts."));
    else desk.warn(error);
  }
}

async function load(place) {
  if (isHolding()) {
    const { rows } = await call("GET", "rows");
    await save((key) => rows.some((row) => row.key === key));
  }
  Object.assign(desk, await call("GET", "rows")).tally();
  const row = desk.rows.find(({ key }) => key === place) ?? (place !== "record" && desk.rows.find((each) => !each.answered));
  history.replaceState(null, "", `#/${row ? row.key : "record"}`);
  return row ? rowView(desk, row, await call("GET", `rows/${row.key}`)) : recordView(desk, await call("GET", "pending"));
}

function secretView(problem) {
  const box = el("input", { id: "secret", autocomplete: "off", autocapitalize: "off", spellcheck: false, "data-first": "" });
  const form = el(
    "form.card.gate",
    el("h1", { tabindex: -1 }, "Paste the secret"),
    el("p", "This page records rulings with your key, so it needs the secret that ", el("code", "vagusmaker review --web"), " printed in your terminal."),
    el("label.strong", { for: "secret" }, "Secret"),
    el("div.buttons", box, el("button.primary", "Open the review")),
    problem && el("p.fault", { role: "alert" }, problem),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // Whatever else was pasted stays in the page, and could not go in a header.
    secret.set(box.value.match(/\b[0-9a-f]{32}\b/)?.[0] ?? "wrong");
    show();
  });
  return form;
}

addEventListener("hashchange", show);
show();
