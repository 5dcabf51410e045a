// The pool: its terms, its stakers, and the tasks that it has drawn seats for.

import { badge, card, count, counted, decimal, el, facts, link, live, note, pager, percent, sentence, table } from "./dom.js";
import { jobBadges, jobName } from "./standing.js";

const HOUR = 3600;

export function poolPage({ query }) {
  const element = el("div");
  const number = Number(query.get("page") ?? 1);
  const go = (other) => (location.hash = `#/pool?page=${other}`);
  const show = live(element, (pool) => [
    el("div.title", el("h1", "The pool")),
    el("p.quiet", "It draws a task's seats at random, by stake, so that whoever pays cannot choose them. Contract ", el("code", pool.address)),
    el("div.figures", facts(
      ["In the draws", counted(pool.in_draws, "voter"), note(`with ${pool.stake} staked`)],
      ["Least stake", pool.min_stake, note(`${decimal(pool.leave_delay / HOUR)} h to leave`)],
      ["Fee for a seat", pool.seat_fee, note("never refunded")],
      ["Least pay", pool.least_pay, note("for a vote")],
    )),
    card("Stakers", stakers(pool.stakers), pager("Pages of stakers", number, pool.pages, go)),
    card("Tasks", tasks(pool.tasks), pool.task_count > pool.tasks.length && note(`These are the newest of ${count(pool.task_count)}.`)),
  ]);
  return { element, path: () => `pool?${query}`, update: ({ pool }) => (show(pool), "The pool") };
}

function stakers(all) {
  if (all.length === 0) return el("p", "Nobody has a stake yet. ", el("code", "vagusmaker pool join"), " makes one.");
  const row = ({ address, standing, stake, share, drawn, seated, slashed }) => [
    el("code", address),
    [badge(share ? "good" : "plain", standing), slashed && [" ", badge("bad", `${slashed} slashed`)]],
    [stake, share > 0 && note(`${percent(share, 1)} of the draws`)],
    [counted(drawn, "time"), seated > 0 && note(`${counted(seated, "seat")} now`)],
  ];
  return table(["Voter", "Standing", "Stake", "Drawn"], all.map(row));
}

function tasks(all) {
  if (all.length === 0) return el("p", "The pool has drawn no seats yet.");
  const row = ({ job, payer, seats, replacements, fee, shortage }) => [
    [el("strong", link(job.address, el("bdi", jobName(job)))), note("paid for by ", el("code", payer))],
    [jobBadges(job), shortage && note(sentence(shortage))],
    [count(seats), replacements > 0 && note(link(`${job.address}/timeline`, counted(replacements, "replacement")))],
    fee,
  ];
  return table(["Task", "State", "Seats", "Fee"], all.map(row));
}
