// One step in full: the question, the answer, each poll of the seats, and the proof.

import { badge, count, counted, el, facts, fill, sentence } from "./dom.js";
import { race, rounds } from "./race.js";
import { towers } from "./towers.js";

const EVIDENCE = {
  found: ["good", "found"],
  unavailable: ["warn", "unavailable"],
  invalid: ["bad", "invalid"],
  none: ["plain", "none given"],
};

export function stepView(step, signal) {
  // A step goes on chain more than once after a split or a red flag.
  const voted = step.polls.filter((poll) => poll.rounds.length > 0);
  const [latest, ...earlier] = voted.reverse();
  const again = (poll) => [race(poll, signal), rounds(poll), evidence(poll)];
  return [
    el(
      "div.halves",
      el("div", step.pegs ? puzzle(step) : question(step)),
      el("div", el("h3", "The vote race"), el("p", sentence(step.why)), latest && race(latest, signal)),
    ),
    latest && [rounds(latest), evidence(latest)],
    earlier.map((poll) => fold([`Earlier votes, in block ${count(poll.block)} `, ending(poll)], () => again(poll))),
    step.polls.length > 0 && fold("Transaction", () => step.polls.map(transaction)),
    step.proof && fold(["Merkle proof ", verdict(step.proof)], () => proof(step.proof)),
  ];
}

function ending({ outcome, rounds }) {
  const flagged = rounds.some((round) => round.turns.some(({ turn }) => turn === "illegal"));
  return flagged ? badge("bad", "red flag") : badge("warn", outcome);
}

/** Its content is made only when it is first opened. */
function fold(summary, content) {
  const inside = el("div");
  const details = el("details", el("summary", summary), inside);
  details.addEventListener("toggle", () => fill(inside, content()), { once: true });
  return details;
}

function puzzle({ pegs, answer }) {
  const move = answer?.split(" ").map(Number);
  return [
    el("h3", "The towers"),
    el("p", move ? `Disk ${move[0]} moves from peg ${move[1]} to peg ${move[2]}.` : "No move is decided."),
    towers(pegs, move),
  ];
}

function question({ row, question, answer }) {
  const text = (words) => el("div.text", { tabindex: 0 }, words);
  const missing = el("p", badge("warn", "unavailable"), " The task's text was not found. Restart the explorer with --gateway or --ipfs.");
  return [
    el("h3", row.length ? "The row" : "The question"),
    question === null && row.length === 0 && missing,
    facts(
      ...row.map(([column, cell]) => [column, text(cell)]),
      question !== null && row.length === 0 && ["Prompt", text(question)],
      ["Answer", answer === null ? "Not decided" : el("strong", text(answer))],
    ),
    question !== null && row.length > 0 && fold("Prompt", () => text(question)),
  ];
}

function evidence({ seats, replies }) {
  const tally = Object.entries(EVIDENCE).map(([state, [tone, words]]) => {
    const number = seats.filter((seat) => seat.evidence === state).length;
    return number > 0 && [" ", badge(tone, `${number} ${words}`)];
  });
  const reply = ({ round, text, discarded }) =>
    el("li", el("span.quiet", `Round ${round} `), discarded !== null && badge("warn", `discarded: ${discarded}`), el("pre.text", { tabindex: 0 }, text));
  const bundle = ({ seat, voter, model, proofs, evidence }) => {
    const own = replies.filter((each) => each.seat === seat);
    const summary = [`Seat ${seat} `, model && el("span.quiet", `${model} `), badge(...EVIDENCE[evidence])];
    return fold(summary, () => [
      facts(["Voter", el("code", voter)], ...proofs.map((cid) => ["Proof CID", el("code", cid)])),
      evidence === "unavailable" && el("p", "This evidence was not found. Restart the explorer with --gateway or --ipfs."),
      evidence === "invalid" && el("p", "The stored copy does not match its CID, or is malformed."),
      el("ol.replies", own.map(reply)),
    ]);
  };
  return fold(["Evidence", tally], () => seats.map(bundle));
}

function transaction({ outcome, mode, block, transaction }) {
  const how = mode === outcome ? "by a person" : `by ${mode} votes`;
  return facts([`${outcome[0].toUpperCase()}${outcome.slice(1)} ${how}, in block ${count(block)}`, el("code", transaction)]);
}

const verdict = ({ accepted }) =>
  accepted ? badge("good", "accepted by the contract") : badge("bad", "not accepted by the contract");

function proof({ leaf, siblings, root, block }) {
  return facts(
    ["Leaf", el("code", leaf)],
    [counted(siblings.length, "sibling"), siblings.map((hash) => el("div", el("code", hash)))],
    [`Root, as of block ${count(block)}`, el("code", root)],
  );
}
