// The vote race: how far ahead the leading answer was after each round, and every seat's turns.

import { axis, chart, colour } from "./chart.js";
import { counted, decimal, el } from "./dom.js";

const MARKS = { abstained: "–", absent: "·", illegal: "!" };
const WEIGHT_UNIT = 1e6;

const weigh = (weight) => (weight / WEIGHT_UNIT).toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });

export function race(poll, signal) {
  const margins = [0, ...poll.rounds.map((round) => round.margin)];
  const box = el("div.chart");
  const options = {
    scales: { x: { time: false }, y: { range: (_, least, most) => [Math.min(least, 0) * 1.1, most * 1.15] } },
    axes: [
      axis({ size: 26, incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500], grid: { show: false } }),
      axis({ size: 48, space: 28, values: (_, ticks) => ticks.map((tick) => decimal(tick / WEIGHT_UNIT)) }),
    ],
    series: [
      {},
      { stroke: colour("warn"), width: 1.5, dash: [6, 5], points: { show: false } },
      { stroke: colour("accent"), width: 2, points: { size: 7, fill: colour("accent") } },
    ],
  };
  const data = [margins.map((_, round) => round), margins.map(() => poll.needed), margins];
  const label = `After ${counted(poll.rounds.length, "round")} the margin is ${weigh(margins.at(-1))}; the step needs ${weigh(poll.needed)}.`;
  chart(box, 170, options, signal)(data, label);
  const key = el("p.key.quiet", el("span.margin", "Margin after each round"), el("span.lead", "Lead × the heaviest seat"));
  return [box, key];
}

export function rounds(poll) {
  const { totals, missing } = poll.rounds.at(-1);
  const ranks = new Map(totals.map(({ answer }, rank) => [answer, rank]));
  const chip = (rank, title) => el(`span.chip.rank${Math.min(rank, 2)}`, { title }, letter(rank));
  const mark = (turn, title = turn) => el(`span.chip.${turn}`, { title }, MARKS[turn]);
  const turn = ({ turn, answer }) => (turn === "vote" ? chip(ranks.get(answer), answer) : mark(turn, answer ?? turn));
  const row = ({ round, turns, margin }) => {
    const bySeat = new Map(turns.map((each) => [each.seat, each]));
    const cells = poll.seats.map(({ seat }) => el("td", turn(bySeat.get(seat) ?? { turn: "absent" })));
    return el("tr", el("th", { scope: "row" }, `Round ${round}`), cells, el("td", weigh(margin)));
  };
  const head = (text) => el("th", { scope: "col" }, text);
  const grid = el(
    "table.rounds",
    el("thead", el("tr", head("Seat"), poll.seats.map(({ seat }) => head(seat)), head("Margin"))),
    el(
      "tbody",
      el("tr.quiet", el("th", { scope: "row" }, "Weight"), poll.seats.map(({ weight }) => el("td", weigh(weight))), el("td")),
      poll.rounds.map(row),
    ),
  );
  const seen = new Set(poll.rounds.flatMap((round) => round.turns.map((each) => each.turn)));
  const others = Object.keys(MARKS).filter((each) => seen.has(each));
  const total = (chips, words, weight) => el("li", chips, el("span", words), el("span.quiet", `weight ${weigh(weight)}`));
  return el(
    "div.halves",
    el(
      "div",
      el("h3", "Answers"),
      el(
        "ol.answers",
        totals.map(({ answer, weight }, rank) => total(chip(rank, answer), answer, weight)),
        missing > 0 && total(others.map((each) => mark(each)), el("em", `Missing: ${others.join(", ")}`), missing),
      ),
    ),
    el("div.scrolls", { role: "region", tabindex: 0, "aria-label": "Turns by round and seat" }, grid),
  );
}

const letter = (rank) => (rank < 26 ? String.fromCharCode(65 + rank) : rank + 1);
