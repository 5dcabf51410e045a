// What is waiting for a person, with the commands to run.

import { el, sentence } from "./dom.js";

export function waiting(items) {
  return items.length > 0 && el(
    "section.card.waiting",
    { "aria-label": "Waiting for a person" },
    el("h2", "Waiting for a person"),
    items.map(({ task, step, title, reason, choices }) => {
      const href = `#/tasks/${task}${step === null ? "" : `/steps/${step}`}`;
      return el(
        "article",
        el("h3", task ? el("a", { href }, title) : title),
        el("p", sentence(reason)),
        choices.map(command),
      );
    }),
    items[0].choices[0].command.includes(" --rpc URL") &&
      el("p.quiet", "Replace URL with the chain's RPC URL. It may contain an API key, so this page does not show it."),
  );
}

function command({ purpose, command }) {
  const code = el("code", command);
  const button = el("button", { "aria-label": `Copy: ${purpose}` }, "Copy");
  button.onclick = async () => {
    // The text stays selected, in case the browser blocks access to the clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = await navigator.clipboard.writeText(command).then(() => "Copied", () => "Selected");
  };
  button.onblur = () => (button.textContent = "Copy");
  return [el("p.quiet", `${purpose}:`), el("div.command", code, button)];
}
