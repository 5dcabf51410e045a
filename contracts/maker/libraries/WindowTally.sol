// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {BitSet, EMPTY} from "../../interfaces/BitSet.sol";
import {IReputationWeightedVoter as IVoter} from "../../interfaces/IReputationWeightedVoter.sol";
import {Outcome, Progress, Window} from "../../interfaces/Types.sol";
import {Answers} from "./Answers.sol";
import {ABSENT, ABSTAINED, Choice, MAX_ANSWERS} from "./Choices.sol";
import {ConfirmRule, Threshold} from "./ConfirmRule.sol";
import {Count, SeatCount} from "./Counts.sol";
import {OrdinarySteps} from "./OrdinarySteps.sol";
import {Records} from "./Records.sol";

/// @title Tallies every step of a window, and refuses one that the confirm rule would have cut otherwise
/// @dev Rivals and dissents are read only where they fit the step in hand. Any that is out of place is left
/// unread, which refuses the window in the end.
library WindowTally {
    using ConfirmRule for Threshold;

    /// @param signers The seats that signed. All the others are missing in every round.
    /// @param illegal The choices of the last step that the rules refuse.
    function tally(
        Window calldata window,
        Progress memory progress,
        uint256[] memory weights,
        BitSet signers,
        BitSet illegal
    ) internal pure returns (Outcome memory outcome, Count memory count) {
        _prepare(count, window, progress, weights, signers);
        uint256 steps = window.steps.length / count.size;
        (outcome.decided, outcome.parts) = (steps, new uint256[](weights.length));
        outcome.confirmed = steps;

        for (uint256 step = 0; step < steps; ++step) {
            uint256 last = steps - 1;
            step = OrdinarySteps.tallyFrom(count, step, last);
            if (step == last) count.illegal = illegal;
            uint256 record = count.steps + step * count.size;
            (uint256 rounds, bytes32 shared) = (Records.numberAt(record), Records.answerAt(record, count.mask));
            if (rounds == 0 || rounds > progress.maxRounds) revert IVoter.BadRounds(step, rounds);
            if (shared != 0) {
                _tallyConfirmed(count, step, rounds, shared);
                continue;
            }

            --outcome.confirmed;
            bool split = _tallyUnconfirmed(count, step, rounds, outcome.parts);
            if (split && progress.independent) continue;
            if (step != last) revert IVoter.WindowPastSplit(step);
            (outcome.decided, outcome.split) = (last, split);
        }
        if (count.rival != count.rivalsEnd || count.dissent != count.dissentsEnd) revert IVoter.UnreadRecords();

        (outcome.right, outcome.wrong) = (new uint256[](weights.length), new uint256[](weights.length));
        for (uint256 seat = 0; seat < count.seats.length; ++seat) {
            SeatCount counted = count.seats[seat];
            if (SeatCount.unwrap(counted) == 0) continue;
            if (counted.weight() == 0) revert IVoter.BadDissent();
            outcome.wrong[seat] = counted.wrongVotes();
            outcome.right[seat] = count.rounds - counted.wrongVotes() - count.missing[seat];
        }
    }

    function _prepare(
        Count memory count,
        Window calldata window,
        Progress memory progress,
        uint256[] memory weights,
        BitSet signers
    ) private pure {
        for (uint256 seat = 0; seat < weights.length; ++seat) {
            if (!signers.has(seat)) continue;
            count.seats[seat] = SeatCount.wrap(weights[seat]);
            count.present += weights[seat];
        }
        count.threshold = ConfirmRule.thresholdOf(progress, weights);
        count.fewestRounds = count.threshold.fewestRounds(count.present);
        (count.size, count.mask) = Records.shape(window.width);
        (count.steps,) = Records.bounds(window.steps);
        (count.rival, count.rivalsEnd) = Records.bounds(window.rivals);
        (count.dissent, count.dissentsEnd) = Records.bounds(window.dissents);
    }

    /// @dev Requires that the rule confirms the shared answer in round `rounds`, and nothing earlier.
    function _tallyConfirmed(Count memory count, uint256 step, uint256 rounds, bytes32 shared) private pure {
        uint256[] memory votes = _beginStep(count, step, shared);
        for (uint256 round = 1; round <= rounds; ++round) {
            _countRound(count, (step << 16) | round, votes, true);
            (uint256 first, uint256 leader, uint256 runnerUp, uint256 others) = ConfirmRule.rank(votes);
            bool holds = count.threshold.holds(round, leader, runnerUp, others);
            if (holds != (round == rounds) || (holds && first != 0)) revert IVoter.WrongTally(step, round);
        }
        if (!count.named.isFirst(votes.length)) revert IVoter.BadRivals(step);
        count.rounds += rounds;
        if (Answers.isHashed(shared)) count.hasHashed = true;
    }

    /// @dev Requires that the rule confirms nothing. After a red flag the step stays open, for the roster that remains.
    /// Any other must be over and have its quorum. No round may follow the one in which it is over, so that given turns
    /// have only one outcome.
    function _tallyUnconfirmed(Count memory count, uint256 step, uint256 rounds, uint256[] memory parts)
        private
        pure
        returns (bool split)
    {
        uint256[] memory votes = _beginStep(count, step, 0);
        (uint256 firstDissent, bool isOver) = (count.dissent, false);
        for (uint256 round = 1; round <= rounds; ++round) {
            if (isOver) revert IVoter.BadRounds(step, rounds);
            _countRound(count, (step << 16) | round, votes, false);
            (, uint256 leader, uint256 runnerUp, uint256 others) = ConfirmRule.rank(votes);
            if (count.threshold.holds(round, leader, runnerUp, others)) revert IVoter.WrongTally(step, round);
            isOver = count.threshold.isOver(round, leader, runnerUp, others);
        }
        if (!count.named.isFirst(votes.length)) revert IVoter.BadRivals(step);
        if (!count.flagged.isEmpty()) return false;
        if (!isOver || !_hasQuorum(count)) revert IVoter.StepNotSplit(step);
        _addParts(count, firstDissent, rounds, votes, parts);
        return true;
    }

    /// @dev Reads the step's rivals. They must differ, or a relay could divide the runner-up's votes among copies of it.
    /// @return votes Room for the weight of each choice: the shared answer, and then the rivals.
    function _beginStep(Count memory count, uint256 step, bytes32 shared)
        private
        pure
        returns (uint256[] memory votes)
    {
        (count.named, count.absent) = (EMPTY.plus(0), EMPTY);
        uint256 rivals = 0;
        bytes32 previous = 0;
        for (; count.rival < count.rivalsEnd && Records.numberAt(count.rival) == step; count.rival += count.size) {
            bytes32 rival = Records.answerAt(count.rival, count.mask);
            if (rival <= previous || rival == shared || ++rivals > MAX_ANSWERS) revert IVoter.BadRivals(step);
            previous = rival;
        }
        return new uint256[](1 + rivals);
    }

    /// @dev Adds one round to `votes`. Without a confirmed answer, no vote is right or wrong.
    function _countRound(Count memory count, uint256 turn, uint256[] memory votes, bool confirmed) private pure {
        uint256 agreeing = count.present;
        // Seats ascend, so each weight leaves `agreeing` at most once. Sums are of at most 32,000 such weights.
        unchecked {
            for (uint256 nextSeat = 0; count.dissent < count.dissentsEnd; count.dissent += Records.DISSENT_SIZE) {
                (uint256 found, uint256 seat, uint256 number) = Records.dissentAt(count.dissent);
                if (found != turn) break;
                (Choice choice, uint256 weight) = (Choice.wrap(number), count.seats[seat].weight());
                bool isRival = choice.isAmong(votes.length - 1);
                bool isKnown = isRival || choice == ABSTAINED || choice == ABSENT;
                if (seat < nextSeat || weight == 0 || !isKnown) revert IVoter.BadDissent();
                nextSeat = seat + 1;
                agreeing -= weight;

                if (isRival) count.named = count.named.plus(number);
                if (isRival && !count.illegal.has(number)) {
                    votes[number] += weight;
                    if (confirmed) count.seats[seat] = count.seats[seat].plusWrongVote();
                    continue;
                }
                if (isRival) count.flagged = count.flagged.plus(seat);
                if (choice == ABSENT) count.absent = count.absent.plus(seat);
                if (confirmed) ++count.missing[seat];
            }
            if (confirmed) votes[0] += agreeing;
        }
    }

    /// @dev Credits the votes for an undecided step's leader. They are among its dissents, which start at `position`.
    function _addParts(
        Count memory count,
        uint256 position,
        uint256 rounds,
        uint256[] memory votes,
        uint256[] memory parts
    ) private pure {
        (uint256 first, uint256 leader,,) = ConfirmRule.rank(votes);
        uint256 part = count.threshold.partPerVote(rounds, leader);
        for (; part != 0 && position < count.dissent; position += Records.DISSENT_SIZE) {
            (, uint256 seat, uint256 choice) = Records.dissentAt(position);
            if (choice == first) parts[seat] += part;
        }
    }

    function _hasQuorum(Count memory count) private pure returns (bool) {
        uint256 answered = count.present;
        for (uint256 seat = 0; count.absent.reaches(seat); ++seat) {
            if (count.absent.has(seat)) answered -= count.seats[seat].weight();
        }
        return count.threshold.hasQuorum(answered);
    }
}
