// The step card: its slider, and the step that the slider picks.

import { newestOnly } from "./api.js";
import { badge, count, el, fill, live, sentence } from "./dom.js";
import { stepView } from "./step.js";

const TONES = { confirmed: "good", resolved: "busy", split: "warn", undecided: "warn" };

/** Without a `linked` step it follows the task's latest, until the user picks one. */
export function stepper(task, linked, signal, onSimulated) {
  const slider = el("input", { type: "range", min: 0, "aria-label": "Step" });
  const number = el("input", { type: "number", min: 0, "aria-label": "Step number" });
  const [back, on] = [el("button", { "aria-label": "Previous step" }, "←"), el("button", { "aria-label": "Next step" }, "→")];
  const [heading, body] = [el("div.title"), el("div.step")];
  const controls = el("div.controls", slider, back, number, on);
  const element = el("section.card", { "aria-label": "Step view" }, heading, controls, body);
  const address = (step) => `#/tasks/${task}/steps/${step}`;

  let wanted = linked === undefined ? undefined : Number(linked);
  let following = wanted === undefined;
  let last = -1;
  // Whether asking for the same step again could bring anything new.
  let unsettled = true;
  let drawing;

  const showHeading = live(heading, ({ step, status }) => [
    el("h2", step === undefined ? "Steps" : `Step ${count(step)}`),
    status && badge(TONES[status] ?? "plain", status),
    status && el("a.quiet", { href: address(step) }, "Link to this step"),
  ]);
  const showBody = live(body, (step) => {
    drawing?.abort();
    drawing = new AbortController();
    return step.error ? el("p", sentence(step.error)) : stepView(step, AbortSignal.any([signal, drawing.signal]));
  });
  const show = (step) => {
    if (signal.aborted) return;
    unsettled = [undefined, "open", "split"].includes(step.status);
    body.ariaBusy = false;
    showHeading({ step: step.step, status: step.status });
    showBody(step);
    if (step.simulated) onSimulated();
    if (!following) history.replaceState(null, "", address(step.step));
  };
  const ask = newestOnly(show, (error) => show({ step: wanted, error: error.message }));

  function pick(step) {
    if (step !== wanted) body.ariaBusy = true;
    if (step !== wanted || document.activeElement !== number) number.value = step;
    slider.value = wanted = step;
    ask(`tasks/${task}/steps/${step}`);
  }

  function choose(step) {
    following = false;
    number.value = Math.min(Math.max(Math.trunc(step), 0), last);
    pick(Number(number.value));
  }

  slider.oninput = () => choose(slider.valueAsNumber);
  number.onchange = () => choose(number.value === "" ? wanted : number.valueAsNumber);
  back.onclick = () => choose(wanted - 1);
  on.onclick = () => choose(wanted + 1);
  for (const type of ["pointerdown", "focusin"]) element.addEventListener(type, () => (following &&= last < 0));

  return {
    element,
    update({ last_step }) {
      slider.max = number.max = last = last_step;
      controls.hidden = last < 0;
      if (following && last < 0) show({ error: "no step is on the chain yet" });
      else if (following && wanted !== last) pick(last);
      else if (unsettled) pick(wanted);
    },
  };
}
