// The voters of a job or a task.

import { badge, card, clip, count, counted, el, note, percent, table } from "./dom.js";

export function voters({ voters, relay_pay }) {
  const rows = voters.map(({ seat, address, model, departure, reputation, reputation_now, penalty, right, wrong, red_flags, pay }) => [
    [model && el("strong", clip(model)), el("code.quiet", address)],
    [seat, departure && [" ", badge(red_flags ? "bad" : "plain", departure)]],
    [
      count(reputation),
      penalty > 0 && [" ", badge("bad", `−${count(penalty)} penalty`)],
      reputation_now !== reputation && note(`${count(reputation_now)} after later work`),
    ],
    right + wrong ? [percent(right, right + wrong), " ", el("span.quiet", `of ${counted(right + wrong, "vote")}`)] : "No votes counted",
    pay,
  ]);
  return card(
    "Voters",
    rows.length ? table(["Voter", "Seat", "Reputation", "Agreement", "Pay"], rows) : el("p", "Nobody is admitted yet."),
    el(
      "p.quiet",
      "Reputation is as this work left it. Agreement is the share of a voter's valid votes that were for the confirmed answer. ",
      "Pay also covers votes for a majority's answer on undecided rows, except under version 1 of the contracts. ",
      relay_pay && `The relay earned ${relay_pay}.`,
    ),
  );
}
