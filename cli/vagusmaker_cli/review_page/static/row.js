// One row: what the voters were shown, and a box for each answer, with the candidates and their replies.

import { badge, card, clip, count, counted, el, facts, fill, sentence, text } from "../dom.js";
import { hold, save } from "./link.js";

const ROLES = { system: "System message", user: "Question", assistant: "Example reply" };
const KEYS = [
  ["↓ ↑", "pick an answer"],
  ["Enter", "go on"],
  ["Shift+Enter", "new line"],
  ["Alt+↓ ↑", "next or previous row"],
  ["Ctrl+Enter", "check and record"],
];
// Well over the longest answer, so a text that is cut here is refused and never recorded in part.
const LONGEST = 20_000;
let isPromptOpen = false;

export function rowView(desk, item, { row, sampled, cells, prompt, fields }) {
  const place = desk.rows.indexOf(item);
  const [previous, next] = [desk.rows[place - 1]?.key, desk.rows[place + 1]?.key ?? "record"];
  const inputs = fields.map((field, number) => fieldInput(field, `field${number}`, keep));
  const open = inputs.filter((_, number) => fields[number].settled === null);
  const settled = inputs.filter((input) => !open.includes(input));
  let held = fields.map((field) => field.typed);
  open[0].box.dataset.first = "";

  /** Returns whether the server has the text. */
  async function keep() {
    const texts = inputs.map(({ box }) => box.value.toWellFormed());
    try {
      // Only a change is sent, so that passing through a row does not undo what another tab has typed there.
      if (texts.some((each, number) => each !== held[number])) hold(item.key, texts);
      held = texts;
      (await save())[item.key]?.forEach((reading, number) => inputs[number].read(reading));
    } catch (error) {
      desk.warn(error, "This answer is not saved. ");
      return false;
    }
    item.answered = texts.join("").trim() !== "";
    desk.tally();
    desk.warn();
    return true;
  }

  /** From a box, to the next one. From the last, or from the button, to the next row, if every answer fits. */
  async function goOn(from) {
    const following = open[open.indexOf(from) + 1];
    if (open.includes(from) && following) {
      following.box.focus();
      return (await keep()) && from.fits();
    }
    // Keys that are meant for the next row must not land in this one.
    const focused = document.activeElement;
    view.inert = true;
    const isKept = await keep();
    view.inert = false;
    if (!isKept) return focused.focus();
    const [wrong] = inputs.filter((input) => !input.fits());
    if (!wrong) return desk.go(next);
    wrong.box.closest("details")?.setAttribute("open", "");
    wrong.box.focus();
  }

  const button = (selector, words, act) => Object.assign(el(selector, words), { onclick: act });
  const view = el(
    "div.row",
    el(
      "div.title",
      el("h1", { tabindex: -1 }, `Row ${count(row)}`),
      sampled ? badge("busy", "sampled") : badge("warn", "undecided"),
      el("span.quiet", `${count(place + 1)} of ${count(desk.rows.length)}`),
      el("a.onward", { href: "#/record" }, "Check and record"),
    ),
    el("p.keys.quiet", KEYS.map(([keys, words]) => el("span", el("kbd", keys), ` ${words}`))),
    el(
      "div.sides",
      card("What the voters were shown", cellList(cells), promptFold(prompt)),
      card(
        "Your answer",
        sampled && el("p.quiet", "This row measures accuracy, so the voters' answer is hidden. Answer every field without looking it up."),
        open.map((input) => input.element),
        el(
          "div.buttons",
          previous && button("button", "Previous row", () => desk.go(previous)),
          button("button.primary", next === "record" ? "Go on to the check" : "Next row", () => goOn()),
        ),
        settled.length > 0 && foldOfSettled(settled),
      ),
    ),
  );
  view.addEventListener("keydown", (event) => {
    const input = inputs.find(({ box }) => box === event.target);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    // An input method uses these keys to choose characters.
    if (event.isComposing || event.shiftKey) return;
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) desk.go("record");
    else if (event.key === "Enter" && input) event.repeat || goOn(input);
    else if (step && event.altKey) desk.go(step > 0 ? next : (previous ?? item.key));
    else if (!(step && input?.step(step))) return;
    event.preventDefault();
  });
  return view;
}

const cellList = (cells) => facts(...cells.filter(([, cell]) => cell).map(([name, cell]) => [el("bdi", name), text(cell)]));

function promptFold(messages) {
  const fold = el("details", el("summary", "The whole prompt"), facts(...messages.map(([role, words]) => [ROLES[role], text(words)])));
  return Object.assign(fold, { open: isPromptOpen, ontoggle: () => (isPromptOpen = fold.open) });
}

function foldOfSettled(inputs) {
  const fold = el("details", el("summary", `${counted(inputs.length, "other field")} already decided`), inputs.map((input) => input.element));
  return Object.assign(fold, { open: inputs.some(({ box }) => box.value) });
}

function fieldInput(field, id, onChange) {
  const box = el("textarea", { id, rows: 1, maxlength: LONGEST, dir: "auto", autocapitalize: "off", spellcheck: false, "aria-describedby": `${id}-hint ${id}-note` });
  const note = el("p.note", { id: `${id}-note`, "aria-live": "polite" });
  const picks = ["", ...field.options.filter((option) => option.fits).map((option) => option.answer)];
  const options = field.options.map((option) => optionItem(option, field.nullable, () => pick(option.answer)));
  let reading = field;

  /** A text that is still being typed is not called wrong, unless it already has been. */
  function explain(withError) {
    const { typed, answer, error } = reading;
    const isWrong = withError && error !== null;
    box.setAttribute("aria-invalid", isWrong);
    note.classList.toggle("fault", isWrong);
    fill(note, isWrong ? sentence(error) : answer !== null && answer !== typed.trim() && ["Read as ", el("bdi.strong", answer)]);
    field.options.forEach((option, at) => options[at].querySelector("button").setAttribute("aria-pressed", option.answer === answer));
    return error === null;
  }

  function pick(answer) {
    box.value = answer;
    onChange();
  }

  box.value = field.typed;
  box.addEventListener("input", onChange);
  explain(true);
  return {
    box,
    element: el(
      "div.field",
      el("label.strong", { for: id }, el("bdi", field.name || "Answer")),
      field.settled !== null && text(field.settled),
      el("p.quiet.hint", { id: `${id}-hint` }, field.settled !== null ? "Leave this empty to keep it. " : field.reason && `${sentence(field.reason)} `, `Give ${field.wanted}.`),
      box,
      note,
      options.length > 0 && el("ul.options", options),
    ),
    read(latest) {
      if (latest.typed !== box.value) return;
      reading = latest;
      explain(box.ariaInvalid === "true");
    },
    fits: () => explain(true),
    /** Text of the person's own is never replaced by an arrow key, which then moves the caret. */
    step(by) {
      const at = picks.indexOf(box.value);
      if (at >= 0) pick(picks.at((at + by) % picks.length));
      return at >= 0;
    },
  };
}

function optionItem({ answer, votes, reply, fits }, nullable, onPick) {
  const button = el("button", clip(answer), nullable && answer === "null" && el("span.quiet", "not stated"), votes && badge("plain", counted(votes, "vote")));
  return el(
    votes ? "li.candidate" : "li",
    Object.assign(button, { onclick: onPick, disabled: !fits }),
    !fits && el("p.quiet", "This cannot be recorded: it is not of the answer's type, or its evidence is missing."),
    reply === null && el("p.quiet", "The reply is hidden until you have recorded this question's sampled fields."),
    reply && reply !== answer && [el("p.quiet", "A reply that gave it"), text(reply)],
  );
}
