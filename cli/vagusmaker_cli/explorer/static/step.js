// One step in full: the question, the answer, each poll of the seats, and the proof.

import { badge, count, counted, el, facts, fold, sentence, text } from "./dom.js";
import { race, votes } from "./race.js";
import { towers } from "./towers.js";

/** With `inRow`, the row's cells are on the page already. */
export function stepView(step, signal, inRow = false) {
  // A step goes on chain more than once after a split or a red flag.
  const voted = step.polls.filter((poll) => poll.rounds.length > 0);
  const [latest, ...earlier] = voted.toReversed();
  const seats = (poll) => votes(poll, (seat) => evidence(poll, seat));
  const again = (poll) =>
    fold(poll.transaction, [`Earlier votes, in block ${count(poll.block)} `, ending(poll)], () => [race(poll, signal), seats(poll)]);
  return [
    voted.map(redFlags),
    el(
      "div.halves",
      el("div", step.pegs ? puzzle(step) : question(step, inRow)),
      el("div", el("h3", "The vote race"), el("p", sentence(step.why)), latest && race(latest, signal)),
    ),
    latest && seats(latest),
    earlier.map(again),
    step.polls.length > 0 && fold(`${step.step} sent`, "Transaction", () => step.polls.map(transaction)),
    step.proof && fold(`${step.step} proof`, ["Merkle proof ", verdict(step.proof)], () => proof(step.proof)),
  ];
}

const illegalTurns = ({ rounds }) =>
  rounds.flatMap(({ round, turns }) => turns.filter(({ turn }) => turn === "illegal").map((each) => ({ round, ...each })));

const ending = (poll) => (illegalTurns(poll).length ? badge("bad", "red flag") : badge("warn", poll.outcome));

function redFlags(poll) {
  return illegalTurns(poll).map(({ round, seat, answer }) => {
    const reply = poll.replies.findLast((each) => each.seat === seat && each.round === round);
    const { penalty } = poll.seats.find((each) => each.seat === seat);
    const cost = penalty ? ` and ${count(penalty[0] - penalty[1])} points of reputation` : "";
    return el(
      "div.notice.flag",
      el("p", el("strong", "Red flag."), ` In round ${round}, seat ${seat} signed an answer that the rules forbid. It lost its seat${cost}.`),
      el("div.halves", facts(["The illegal answer", text(answer)]), reply && facts(["Its model's reply", text(reply.text)])),
    );
  });
}

function puzzle({ pegs, answer }) {
  const move = answer?.split(" ").map(Number);
  return [
    el("h3", "The towers"),
    el("p", move ? `Disk ${move[0]} moves from peg ${move[1]} to peg ${move[2]}.` : "No move is decided."),
    towers(pegs, move),
  ];
}

function question({ step, row, question, answer, rulings }, inRow) {
  const missing = el("p", "The task's text was not found. Restart the explorer with --gateway or --ipfs.");
  const cells = inRow ? [] : row;
  return [
    el("h3", "The question"),
    question === null && row.length === 0 && missing,
    facts(
      ...cells.map(([column, cell]) => [column, text(cell)]),
      question !== null && cells.length === 0 && ["Prompt", text(question)],
      [rulings.length ? "The voters' answer" : "Answer", answer === null ? "Not decided" : el("strong", text(answer))],
      rulings.length > 0 && ["A person's ruling", el("strong", text(rulings.at(-1).answer))],
    ),
    question !== null && cells.length > 0 && fold(`${step} prompt`, "Prompt", () => text(question)),
  ];
}

function evidence({ replies }, { seat, voter, proofs, evidence }) {
  const reply = ({ round, text: words, discarded }) =>
    el("li", el("span.quiet", `Round ${round} `), discarded !== null && badge("warn", `discarded: ${discarded.slice(0, 200)}`), text(words));
  return [
    evidence === "unavailable" && el("p", "This evidence was not found. Restart the explorer with --gateway or --ipfs."),
    evidence === "invalid" && el("p", "The stored copy does not match its CID, or is malformed."),
    el("ol.replies", replies.filter((each) => each.seat === seat).map(reply)),
    facts(["Voter", el("code", voter)], ...proofs.map((cid) => ["Proof CID", el("code", cid)])),
  ];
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
