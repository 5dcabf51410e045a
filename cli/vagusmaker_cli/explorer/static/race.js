// The vote race: how far ahead the leading answer was after each round, and every seat's turns.

import { axis, chart, colour } from "./chart.js";
import { badge, counted, decimal, el, fold, text } from "./dom.js";

const MARKS = { abstained: "–", absent: "·", illegal: "!" };
const EVIDENCE = { unavailable: () => badge("plain", "no evidence"), invalid: () => badge("bad", "invalid evidence") };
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

/** The answers with their weights, and a fold for each seat that has its turns. `inside` fills a seat's fold. */
export function votes(poll, inside) {
  const { totals, missing } = poll.rounds.at(-1);
  const ranks = new Map(totals.map(({ answer }, rank) => [answer, rank]));
  const chip = (style, mark, label) => el(`span.chip.${style}`, { role: "img", "aria-label": label, title: label }, mark);
  const ranked = (rank, label) => chip(`rank${Math.min(rank, 2)}`, letter(rank), `${label}answer ${letter(rank)}`);
  const turnOf = (seat) => ({ round, turns }) => {
    const { turn, answer } = turns.find((each) => each.seat === seat) ?? { turn: "absent" };
    return turn === "vote" ? ranked(ranks.get(answer), `Round ${round}: `) : chip(turn, MARKS[turn], `Round ${round}: ${turn}`);
  };
  const seatFold = (each) => {
    const discards = poll.replies.filter((reply) => reply.seat === each.seat && reply.discarded !== null).length;
    const summary = [
      el("span.who", `Seat ${each.seat}`, el("span.quiet", { dir: "auto" }, each.model), el("span.quiet", weigh(each.weight))),
      el("span.turns", poll.rounds.map(turnOf(each.seat)), discards > 0 && badge("warn", `${discards} discarded`), EVIDENCE[each.evidence]?.()),
    ];
    return fold(`${poll.transaction} ${each.seat}`, summary, () => inside(each));
  };
  const seen = new Set(poll.rounds.flatMap((round) => round.turns.map((each) => each.turn)));
  const others = Object.keys(MARKS).filter((each) => seen.has(each));
  const total = (chips, words, weight) => el("li", chips, words, el("span.quiet", `weight ${weigh(weight)}`));
  return [
    el("h3", "Answers"),
    el(
      "ol.answers",
      totals.map(({ answer, weight }, rank) => total(ranked(rank, ""), text(answer), weight)),
      missing > 0 && total(others.map((each) => chip(each, MARKS[each], each)), el("em", `No vote: ${others.join(", ")}`), missing),
    ),
    el("h3", "Seats ", el("span.quiet", "Each has its weight and its turn in each round. Open one to read its replies.")),
    el("div.seats", poll.seats.map(seatFold)),
  ];
}

const letter = (rank) => (rank < 26 ? String.fromCharCode(65 + rank) : rank + 1);
