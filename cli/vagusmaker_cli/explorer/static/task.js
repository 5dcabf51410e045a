// One task's page.

import { badge, card, count, counted, decimal, el, facts, fill, live, percent, table } from "./dom.js";
import { brake, progress, stateBadge } from "./standing.js";
import { stepper } from "./stepper.js";
import { toneCard } from "./tone.js";
import { waiting } from "./waiting.js";

export function taskPage(id, step, signal) {
  const [state, models, about] = [el("span"), el("span"), el("p.quiet")];
  const [figures, alerts, roster] = [el("div.figures"), el("div"), el("div")];
  const markSimulated = () => models.hasChildNodes() || fill(models, badge("plain", "simulated voters"));
  const steps = stepper(id, step, signal, markSimulated);
  const tone = toneCard(signal);
  const showState = live(state, stateBadge);
  const showAbout = live(about, (words) => words);
  const showFigures = live(figures, summary);
  const showWaiting = live(alerts, waiting);
  const showVoters = live(roster, voters);
  const title = el("div.title", el("h1", `Task ${id}`), state, models);
  return {
    title: `Task ${id}`,
    path: `tasks/${id}`,
    element: el("div", title, about, figures, alerts, steps.element, tone.element, roster),
    update(answer) {
      const { task } = answer;
      showState(task);
      if (task.simulated) markSimulated();
      showAbout(`${task.about} · ${task.relay ? "relayed" : "direct votes"} · sponsor ${task.sponsor}`);
      showFigures(task);
      showWaiting(answer.waiting);
      showVoters(answer.roster);
      steps.update(task);
      tone.update(answer.tone);
    },
  };
}

function summary(task) {
  const note = (words) => el("div.quiet", words);
  const limits = task.allowance > 0 && !task.ended;
  return facts(
    ["Steps decided", progress(task)],
    ["Bounty left", task.unspent, note(task.ended ? `${task.refunded} refunded` : `of ${task.bounty}`)],
    ["Brake", brake(task), limits && note(`up to ${count(task.max_steps)} steps a window`)],
    ["Rule", `Lead ${decimal(task.lead)}, k ${decimal(task.k)}`, note(`at most ${task.max_rounds} rounds`)],
  );
}

function voters({ voters, relay_pay }) {
  const rows = voters.map(({ seat, address, departure, reputation, right, wrong, red_flags, pay }) => [
    departure ? badge(red_flags ? "bad" : "plain", departure) : seat,
    el("code", address),
    count(reputation),
    right + wrong ? [percent(right, right + wrong), " ", el("span.quiet", `of ${counted(right + wrong, "vote")}`)] : "No votes yet",
    pay,
  ]);
  return card(
    "Voters",
    rows.length ? table(["Seat", "Voter", "Reputation", "Accuracy", "Pay"], rows) : el("p", "Nobody is admitted yet."),
    el(
      "p.quiet",
      "Accuracy is the share of a voter's valid votes on this task that were for the confirmed answer. ",
      "Pay also covers votes for a majority's answer on undecided rows, except under version 1 of the contracts. ",
      relay_pay && `The relay earned ${relay_pay}.`,
    ),
  );
}
