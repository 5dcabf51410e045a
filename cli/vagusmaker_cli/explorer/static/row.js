// One row: its cells, its answers, and its questions in order, each with its votes.

import { changed, withQuery } from "./address.js";
import { newestOnly } from "./api.js";
import { button, clip, count, counted, el, facts, fold, link, live, note, pager, sentence, text } from "./dom.js";
import { stateBadge } from "./standing.js";
import { stepView } from "./step.js";

export function rowCard(base, _job, signal) {
  const [heading, body] = [el("div"), el("div.step")];
  let number, query, page, drawing;
  const load = () => request.ask(withQuery(`${base}/rows/${number}`, changed(query, { page })));

  const showHeading = live(heading, ({ number, row }) => {
    const to = (other) => other && (() => (location.hash = `#/${withQuery(`${base}/rows/${other}`, query)}`));
    return el(
      "div.title",
      el("h2", `Row ${count(number)}`),
      row?.id && el("span.quiet", clip(`id ${row.id}`)),
      row && stateBadge(row.status),
      el(
        "div.moves",
        link(withQuery(`${base}/rows`, query), "Back to the table"),
        button("←", to(row?.previous), { "aria-label": "Previous row" }),
        button("→", to(row?.next), { "aria-label": "Next row" }),
        button("Next disputed row", to(row?.disputed)),
      ),
    );
  });
  const showBody = live(body, (answer) => {
    drawing?.abort();
    drawing = new AbortController();
    if (!answer.row) return el("p", answer.error ? sentence(answer.error) : "Still reading the chain…");
    const turn = (other) => ((page = other), load());
    return rowView(answer, AbortSignal.any([signal, drawing.signal]), pager("Pages of questions", page, answer.pages, turn));
  });
  const request = newestOnly(signal, (answer) => {
    body.ariaBusy = false;
    showHeading({ number, row: answer.row, query: String(query) });
    // Its neighbours change as the job goes on, which must not disturb the reader.
    showBody({ ...answer, reading: null, row: answer.row && { ...answer.row, previous: null, next: null, disputed: null } });
  });
  return {
    element: el("section.card", { "aria-label": "Row view" }, heading, body),
    go(address) {
      [number, query, page] = [address.item, address.query, 1];
      body.ariaBusy = true;
      load();
    },
    update: (answer) => request.refresh(answer.version),
  };
}

function rowView({ row, columns, answers, questions, asked, is_computed }, signal, pages) {
  const answer = (value) => (value === "" ? el("span.quiet", "No answer") : el("strong", text(value)));
  const isAlone = !is_computed && asked === 1;
  const item = (question) => {
    const summary = [
      el("span.quiet.order", count(question.number)),
      el("span.asked", clip([question.field, question.text].filter(Boolean).join(": "))),
      el("strong.given", clip(question.answer || question.candidates)),
      el("span.marks", question.dissent > 0 && el("span.quiet", `${count(question.dissent)} against `), stateBadge(question.status)),
    ];
    return el("li", fold(`${row.number} ${question.number}`, summary, () => votesOn(question, signal)));
  };
  return [
    el(
      "div.halves",
      columns.length > 0 && facts(...columns.map((name, at) => [name, text(row.cells[at])])),
      el("div", facts(...answers.map((name, at) => [name, answer(row.answers[at])])), row.note && facts([row.status === "undecided" ? "Candidates" : "Why", text(row.note)])),
    ),
    isAlone && el("div.alone", votesOn(questions[0], signal)),
    !isAlone && asked > 0 && [
      el("h3", is_computed ? `${counted(asked, "question")}, in the order asked` : counted(asked, "field")),
      el("ol.questions", questions.map(item)),
      pages,
    ],
  ];
}

function votesOn({ task, step }, signal) {
  if (task === null) return el("p", "The voters have not answered this yet.");
  const [box, path] = [el("div", note("Reading the chain…")), `tasks/${task}/steps/${step}`];
  const again = () => button("Try again", () => request.ask(path));
  const request = newestOnly(signal, live(box, (found) => (found.error ? [el("p", sentence(found.error)), again()] : stepView(found, signal, true))));
  request.ask(path);
  return [box, note("On chain, this is ", link(path, `step ${count(step)} of task ${task}`), ".")];
}
