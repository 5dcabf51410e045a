// The table of rows, with its search and its filters. The address names them all.

import { changed, rename, withQuery } from "./address.js";
import { newestOnly } from "./api.js";
import { capital, clip, count, counted, el, link, live, note, pager, sentence, table } from "./dom.js";
import { STATUSES, stateBadge, statusName } from "./standing.js";

const TYPING_MS = 120;

export function rowsCard(base, job, signal) {
  const search = el("input", { type: "search", maxlength: 500, dir: "auto", placeholder: "Text, id or number" });
  const options = STATUSES.map((each) => el("option", { value: each }));
  const status = el("select", el("option", { value: "" }, "Any"), options);
  const boxes = { dissent: el("input", { type: "checkbox" }), discards: el("input", { type: "checkbox" }) };
  const [dissenting, discarding] = [el("span.quiet"), el("span.quiet")];
  const [found, body] = [el("p.quiet", { role: "status" }), el("div.rows")];
  const filters = el(
    "div.filters",
    { role: "search" },
    el("label.wide", el("span.quiet", "Search"), search),
    el("label", el("span.quiet", "Status"), status),
    el("label.tick", boxes.dissent, "With dissent", dissenting),
    el("label.tick", boxes.discards, "With discards", discarding),
  );
  let query, typing;

  const showFound = live(found, (words) => words);
  const showBody = live(body, (page) => {
    if (page.error) return el("p", sentence(page.error));
    const turn = (number) => {
      change({ page: number > 1 && number });
      if (filters.getBoundingClientRect().top < 0) filters.scrollIntoView();
    };
    return [page.rows.length > 0 && rowsTable(page, base, query), pager("Pages of rows", page.number, page.pages, turn)];
  });
  const request = newestOnly(signal, (page) => {
    body.ariaBusy = false;
    showFound(page.error ? "" : foundWords(page, query));
    showBody({ ...page, tally: null, found: null, reading: null, query: String(query), number: Number(query.get("page") ?? 1) });
    if (page.error) return;
    for (const option of options) {
      const rows = page.tally.statuses[option.value] ?? 0;
      option.textContent = `${capital(statusName(option.value))} (${count(rows)})`;
      option.hidden = rows === 0 && !option.selected;
    }
    dissenting.textContent = count(page.tally.dissent);
    discarding.textContent = count(page.tally.discards);
  });

  function load() {
    body.ariaBusy = true;
    request.ask(withQuery(`${base}/rows`, query));
  }

  function change(values) {
    query = changed(query, { page: null, ...values });
    rename(withQuery(`${base}/rows`, query));
    load();
  }

  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || change({ search: search.value }), TYPING_MS);
  };
  status.onchange = () => change({ status: status.value });
  for (const [name, box] of Object.entries(boxes)) box.onchange = () => change({ [name]: box.checked && "yes" });

  const title = capital(`${job.tally.unit}s`);
  return {
    element: el("section.card", { "aria-label": title }, el("h2", title), filters, found, body),
    go(address) {
      ({ query } = address);
      search.value = query.get("search") ?? "";
      status.value = query.get("status") ?? "";
      for (const [name, box] of Object.entries(boxes)) box.checked = query.has(name);
      load();
    },
    update: (answer) => request.refresh(answer.version),
  };
}

function foundWords({ unit, found, tally, reading, is_one_pass, task, columns }, query) {
  const all = Object.values(tally.statuses).reduce((sum, rows) => sum + rows, 0);
  const isFiltered = [...query.keys()].some((name) => name !== "page");
  return [
    isFiltered ? `${count(found)} of ${counted(all, unit)} match${found === 1 ? "es" : ""}.` : `${counted(all, unit)}.`,
    reading && " Still reading the chain…",
    is_one_pass && ` These are of task ${task} alone. The whole table appears when a run of the job ends.`,
    unit === "step" && columns.length === 0 && " The task's text was not found. Restart the explorer with --gateway or --ipfs.",
  ];
}

function rowsTable({ unit, task, columns, answers, rows }, base, query) {
  const hasIds = rows.some((row) => row.id !== "");
  const path = (number) => (unit === "row" ? withQuery(`${base}/rows/${number}`, query) : `tasks/${task}/steps/${number}`);
  // Several values share a cell, so that no number of columns makes the table too wide.
  const several = (names, values) =>
    names.length === 1 ? clip(values[0]) : el("dl.pairs", names.map((name, at) => values[at] !== "" && el("div", el("dt", name), el("dd", clip(values[at])))));
  const votes = ({ dissent, discards }) => [
    dissent > 0 && note(`${count(dissent)} against`),
    discards > 0 && note(`${count(discards)} discarded`),
  ];
  const cells = (row) => [
    [el("strong", link(path(row.number), `${capital(unit)} ${count(row.number)}`)), hasIds && el("span.quiet", clip(`id ${row.id}`))],
    ...(columns.length ? [several(columns, row.cells)] : []),
    [el("strong", several(answers, row.answers)), row.note && note(clip(row.note))],
    [stateBadge(row.status), votes(row)],
  ];
  const input = columns.length > 1 ? ["Input"] : columns;
  return table([capital(unit), ...input, answers.length > 1 ? "Answers" : capital(answers[0] || "answer"), "Status"], rows.map(cells));
}
