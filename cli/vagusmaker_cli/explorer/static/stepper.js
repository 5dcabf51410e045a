// The step card: the step that its controls pick, or else the latest one.

import { rename } from "./address.js";
import { get, newestOnly } from "./api.js";
import { badge, button, capital, count, el, fill, live, sentence } from "./dom.js";
import { stateBadge } from "./standing.js";
import { stepView } from "./step.js";

const SCROLL_KEYS = ["ArrowDown", "ArrowUp", "PageDown", "PageUp", " ", "Home", "End"];

/** It follows a running task until the reader does anything with it. Then it holds the step, and says so. */
export function stepper(base, job, signal) {
  const slider = el("input", { type: "range", min: 0, "aria-label": "Step" });
  const number = el("input", { type: "number", min: 0, "aria-label": "Step number" });
  const [heading, body, mode, told] = [el("div.title"), el("div.step"), el("span.quiet"), el("p.quiet", { role: "status" })];
  const toggle = button("", () => (following ? hold() : followLatest()));
  const modes = el("div.moves", mode, toggle);
  const controls = el(
    "div.controls",
    slider,
    button("←", () => choose(wanted - 1), { "aria-label": "Previous step" }),
    // A table's rows are found by their own numbers, in the table.
    job.tally.unit !== "row" && number,
    button("→", () => choose(wanted + 1), { "aria-label": "Next step" }),
    button("Next disputed step", nextDisputed),
  );
  const element = el("section.card", { "aria-label": "Step view" }, el("div.title", heading, modes), controls, told, body);
  const path = (step) => `${base}/steps/${step}`;

  let task = job.passes[0];
  let following = false;
  // The step that was last asked for, and the one on the page.
  let wanted, shown, drawing;

  const showHeading = live(heading, ({ step, place, status }) => [
    el("h2", place ? el("bdi", capital(place)) : "Steps"),
    status && stateBadge(status),
    place?.startsWith("row") && el("span.quiet", `step ${count(step)} on chain`),
  ]);
  const showBody = live(body, (step) => {
    drawing?.abort();
    drawing = new AbortController();
    return step.error ? el("p", sentence(step.error)) : stepView(step, AbortSignal.any([signal, drawing.signal]));
  });
  const request = newestOnly(signal, (step) => {
    const ruling = step.rulings?.at(-1)?.answer ?? step.answer;
    // A decided step stays as it is drawn, although its proof changes as the task goes on.
    const isSame = step.proof && shown?.proof && shown.step === step.step && shown.rulings.length === step.rulings.length;
    shown = isSame ? shown : step;
    body.ariaBusy = false;
    showHeading({ step: step.step, place: step.place, status: ruling === step.answer ? step.status : "resolved" });
    showBody(shown);
  });

  function pick(step) {
    if (step !== wanted && !following) body.ariaBusy = true;
    if (step !== wanted || document.activeElement !== number) number.value = step;
    slider.value = wanted = step;
    request.ask(path(step));
    showMode();
  }

  function choose(step) {
    following = false;
    told.textContent = "";
    number.value = Math.min(Math.max(Math.trunc(step), 0), task.last_step);
    pick(Number(number.value));
    rename(path(wanted));
  }

  /** The step on the page stays, even if a later one is on its way. */
  function hold() {
    if (following && shown?.step !== undefined) choose(shown.step);
  }

  function followLatest() {
    following = true;
    rename(`${base}/steps`);
    showLatest();
  }

  function showLatest() {
    if (task.last_step < 0) showBody({ error: "no step is on the chain yet" });
    else if (wanted !== task.last_step) pick(task.last_step);
    showMode();
  }

  function showMode() {
    const later = task.last_step - wanted;
    modes.hidden = task.last_step < 0 || (task.ended && !(later > 0));
    toggle.textContent = following ? "Hold this step" : task.ended ? "Go to the last step" : "Follow the latest";
    if (task.ended) fill(mode);
    else fill(mode, following ? badge("busy", "following live") : [badge("plain", "held"), later > 0 && ` ${count(later)} later`]);
  }

  async function nextDisputed() {
    told.textContent = "Looking…";
    const from = wanted;
    const { step, error } = await get(`${base}/disputed/${from}`).catch((error) => ({ error }));
    if (signal.aborted || from !== wanted) return;
    if (error) told.textContent = sentence(error.message);
    else if (step === null) told.textContent = "No later step is disputed.";
    else choose(step);
  }

  slider.oninput = () => choose(slider.valueAsNumber);
  number.onchange = () => choose(number.value === "" ? wanted : number.valueAsNumber);
  for (const part of [controls, body]) {
    for (const type of ["pointerdown", "focusin", "wheel"]) part.addEventListener(type, hold, { passive: true });
  }
  addEventListener("keydown", ({ key, target }) => SCROLL_KEYS.includes(key) && !(key === " " && target === toggle) && hold(), { signal });

  return {
    element,
    go({ section, item }) {
      following = section !== "steps" || item === undefined;
      slider.max = number.max = task.last_step;
      told.textContent = "";
      if (!following) pick(item);
    },
    update(answer) {
      [task] = answer.job.passes;
      slider.max = number.max = task.last_step;
      controls.hidden = task.last_step < 0;
      if (!shown) showHeading({});
      if (following) showLatest();
      showMode();
      request.refresh(answer.version.concat(task.state));
    },
  };
}
