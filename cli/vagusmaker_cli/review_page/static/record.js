// The last look at every answer, and the only place that records them.

import { badge, card, clip, count, counted, el, facts, fill, sentence, text } from "../dom.js";
import { call } from "./link.js";

export function recordView(desk, { rows, digest, recorded }) {
  const left = desk.rows.filter((row) => !row.answered);
  const wrong = rows.filter((row) => row.fields.some((field) => field.error));
  const link = (row) => el("a", { href: `#/${row.key}` }, `Row ${count(row.row)}`);
  return [
    el("h1", { tabindex: -1 }, rows.length ? "Check and record" : recorded ? "Recorded" : "Nothing to record"),
    recorded && rows.length === 0 && card("What was recorded", recorded.split("\n").map((line) => el("p", line))),
    left.length > 0 && el("p", `${counted(left.length, "row")} still to answer, now or another time. The first is `, link(left[0]), "."),
    desk.rows.length === 0 && el("p", "Nothing more waits for you. Stop the command with Ctrl-C."),
    wrong.length > 0 && el("p.fault", "Nothing can be recorded until these answers are corrected or cleared: ", wrong.map((row) => [link(row), " "])),
    rows.length > 0 && wrong.length === 0 && confirmation(desk, rows, digest),
    rows.length > 0 && card("Your answers", el("ul.pending", rows.map((row) => line(row, link(row))))),
  ];
}

function line({ sampled, cells, fields }, link) {
  const given = ({ name, answer, error }) =>
    (answer !== null || error || sampled) && [
      el("bdi", name || "Answer"),
      error ? el("p.fault", sentence(error)) : answer === null ? badge("warn", "still to answer") : text(answer),
    ];
  return el(
    "li",
    el("div", link, " ", sampled && badge("busy", "sampled"), el("p.quiet", clip(cells.map(([, cell]) => cell).join(" ")))),
    facts(...fields.map(given)),
  );
}

/** It takes a tick and then a button, so no one key, even held down, records anything. */
function confirmation(desk, rows, digest) {
  const rulings = counted(rows.flatMap((row) => row.fields).filter((field) => field.answer !== null).length, "ruling");
  const tick = el("input", { type: "checkbox" });
  const button = Object.assign(el("button.primary", `Record ${rulings}`), { disabled: true });
  const status = el("p", { role: "status" });
  tick.onchange = () => (button.disabled = !tick.checked);
  button.onclick = async () => {
    button.disabled = tick.disabled = true;
    fill(status, "Recording on chain…").classList.remove("fault");
    const failure = await call("POST", `record/${digest}`).then(() => null, (error) => error);
    if (!failure || failure.status === 401) return desk.go("record");
    fill(status, `The recording did not finish. ${sentence(failure.message)} Your answers are kept, and none will be recorded twice.`).classList.add("fault");
    tick.disabled = tick.checked = false;
    tick.focus();
  };
  return card(
    "Rulings are for good",
    el("p", "Each answer below goes on chain, where anyone can read it. A later ruling can overrule it, but nothing can remove it."),
    el("div.buttons", el("label.tick", tick, "I have checked these answers"), button),
    status,
  );
}
