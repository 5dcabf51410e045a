// What is waiting for a person, with the commands to run.

import { el, link, sentence, text } from "./dom.js";

export function waiting(items) {
  const commands = items.flatMap((item) => item.choices.map((choice) => choice.command));
  return items.length > 0 && el(
    "section.card.waiting",
    { "aria-label": "Waiting for a person" },
    el("h2", "Waiting for a person"),
    items.map(({ address, title, reason, choices, then }) =>
      el("article", el("h3", address ? link(address, title) : title), el("p", sentence(reason)), choices.map(choice), then && el("p", then)),
    ),
    commands.some((each) => each?.includes(" --rpc URL")) &&
      el("p.quiet", "Replace URL with the chain's RPC URL. It may contain an API key, so this page does not show it."),
  );
}

function choice({ purpose, answer, command: line, problem }) {
  return el("div.choice", el("p.quiet", `${purpose}:`), answer !== undefined && el("strong", text(answer)), line ? command(purpose, line) : el("p", problem));
}

function command(purpose, command) {
  const code = el("code", { tabindex: 0 }, command);
  const button = el("button", { "aria-label": `Copy: ${purpose}` }, "Copy");
  button.onclick = async () => {
    // The text stays selected, in case the browser blocks access to the clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = await navigator.clipboard.writeText(command).then(() => "Copied", () => "Selected");
  };
  button.onblur = () => (button.textContent = "Copy");
  return el("div.command", code, button);
}
