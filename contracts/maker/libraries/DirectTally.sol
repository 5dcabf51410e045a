// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {IDirectVoting} from "../../interfaces/IDirectVoting.sol";
import {Outcome} from "../../interfaces/Types.sol";
import {ABSTAINED, Choice, MAX_ANSWERS, NO_CHOICE, Round} from "./Choices.sol";
import {ConfirmRule, Threshold} from "./ConfirmRule.sol";

/// @notice The direct votes on a task's current step. The same slots serve one step after another.
/// @dev All up to `firstWord` share one slot, so that most votes write no other, and need not read the task.
struct OpenStep {
    uint16 rounds;
    uint8 candidates;
    // Zero while the step is closed.
    uint8 seats;
    uint16 maxRounds;
    // No fewer turns than this can decide the step, so they need no tally.
    uint16 turnsToGo;
    uint40 votedAt;
    uint40 votesCast;
    // A `Choice` for each turn. A word holds as many whole rounds as fit.
    uint112 firstWord;
    // When the step first waited for outstanding turns, or zero.
    uint40 waitingSince;
    mapping(uint256 index => uint256) laterWords;
    mapping(Choice choice => Candidate) candidate;
}

struct Candidate {
    // The hash of a vote's terms, epoch, step, state, answer and next state. One that matches needs no second check.
    bytes32 key;
    bytes32 answer;
}

/// @notice How a step ends if no more votes come.
struct Verdict {
    // The rounds that count, or zero if the step is neither confirmed nor split.
    uint256 rounds;
    Choice leader;
    bool confirmed;
    // What each vote for the leader earns if the step is left undecided.
    uint256 part;
    // Turns in those rounds are outstanding, and could change this.
    bool waits;
    // With no rounds: no fewer more turns than this can decide the step.
    uint256 turnsToGo;
}

/// @title Keeps and tallies the direct votes on one step
library DirectTally {
    using ConfirmRule for Threshold;

    uint256 private constant FIRST_WORD_BYTES = 14;

    /// @notice Opens a step with no votes.
    function begin(OpenStep storage self, Threshold memory threshold, uint256 seats) internal {
        uint256 turnsToGo = threshold.turnsToGo(0, 0, 0, 0);
        // An independent step can be given up as soon as it has its quorum.
        if (threshold.independent) turnsToGo = Math.min(turnsToGo, threshold.turnsForQuorum());
        (self.rounds, self.candidates, self.seats, self.maxRounds) = (0, 0, uint8(seats), uint16(threshold.maxRounds));
        skip(self, turnsToGo);
        self.waitingSince = 0;
    }

    /// @notice Forgets the votes and the roster. It must follow whatever makes either stale, since both are trusted.
    function close(OpenStep storage self) internal {
        (self.rounds, self.candidates, self.seats) = (0, 0, 0);
    }

    /// @notice Puts off the next tally until so many more turns are in.
    function skip(OpenStep storage self, uint256 turns) internal {
        self.turnsToGo = uint16(Math.min(turns, type(uint16).max));
    }

    function add(OpenStep storage self, bytes32 key, bytes32 answer) internal returns (Choice choice) {
        if (self.candidates == MAX_ANSWERS) revert IDirectVoting.TooManyAnswers();
        choice = Choice.wrap(++self.candidates);
        self.candidate[choice] = Candidate(key, answer);
    }

    /// @return mayDecide Whether this turn could have confirmed or split the step.
    function record(OpenStep storage self, uint256 seat, uint16 round, Choice choice)
        internal
        returns (bool mayDecide)
    {
        uint16 rounds = self.rounds;
        if (round == 0 || round > self.maxRounds) revert IDirectVoting.RoundOutOfRange(round, self.maxRounds);
        // Rounds and seats are small, and there is one vote a transaction.
        unchecked {
            bool isEarly = round > 1 && choicesIn(self, round - 1).choiceOf(seat) == NO_CHOICE;
            if (isEarly) revert IDirectVoting.NotSeatsTurn(seat, round);
            (uint256 index, uint256 shift) = _place(self.seats, round);
            uint256 word = _word(self, index);
            // From a new round on, the word still holds an earlier step's choices.
            if (round > rounds) (word, rounds) = (word & ((1 << shift) - 1), round);
            if (Round.wrap(word >> shift).choiceOf(seat) != NO_CHOICE) revert IDirectVoting.NotSeatsTurn(seat, round);

            word |= choice.number() << (shift + 8 * seat);
            if (index == 0) self.firstWord = uint112(word);
            else self.laterWords[index] = word;

            uint16 turnsToGo = uint16(Math.zeroFloorSub(self.turnsToGo, 1));
            (self.rounds, self.turnsToGo, self.votedAt, self.votesCast) =
            (rounds, turnsToGo, uint40(block.timestamp), self.votesCast + 1);
            return turnsToGo == 0 || round == self.maxRounds;
        }
    }

    /// @return The candidate with this key, or `NO_CHOICE` if it is new.
    function find(OpenStep storage self, bytes32 key) internal view returns (Choice) {
        uint256 candidates = self.candidates;
        for (uint256 number = 1; number <= candidates; ++number) {
            if (self.candidate[Choice.wrap(number)].key == key) return Choice.wrap(number);
        }
        return NO_CHOICE;
    }

    function choicesIn(OpenStep storage self, uint256 round) internal view returns (Round) {
        if (round == 0 || round > self.rounds) return Round.wrap(0);
        uint256 seats = self.seats;
        (uint256 index, uint256 shift) = _place(seats, round);
        return Round.wrap((_word(self, index) >> shift) & ~(type(uint256).max << (seats << 3)));
    }

    /// @notice Counts rounds 1 to R, for R = 1, 2, ..., until the rule confirms a choice or the step is over.
    function tally(OpenStep storage self, Threshold memory threshold, uint256[] memory weights)
        internal
        view
        returns (Verdict memory verdict)
    {
        uint256[] memory votes = new uint256[](self.candidates);
        (uint256 lastRound, uint256 outstanding) = (self.rounds, 0);
        verdict.turnsToGo = threshold.independent ? 0 : type(uint256).max;
        for (uint256 rounds = 1; rounds <= lastRound; ++rounds) {
            uint256 untaken = _countRound(choicesIn(self, rounds), weights, votes);
            outstanding += untaken;
            (uint256 first, uint256 leader, uint256 runnerUp, uint256 others) = ConfirmRule.rank(votes);
            if (threshold.holds(rounds, leader, runnerUp, others)) {
                bool waits = !threshold.withstands(leader, others, outstanding);
                return Verdict(rounds, Choice.wrap(first + 1), true, 0, waits, 0);
            }
            // A seat that has voted in this round has voted in every one before it.
            if (threshold.isOver(rounds, leader, runnerUp, others) && threshold.hasQuorum(threshold.total - untaken)) {
                uint256 part = threshold.partPerVote(rounds, leader);
                return Verdict(rounds, Choice.wrap(first + 1), false, part, outstanding != 0, 0);
            }
            verdict.turnsToGo = Math.min(verdict.turnsToGo, threshold.turnsToGo(rounds, leader, runnerUp, others));
        }
    }

    /// @notice Votes in rounds after the verdict's do not count.
    function outcomeOf(OpenStep storage self, Verdict memory verdict, bool independent)
        internal
        view
        returns (Outcome memory outcome)
    {
        uint256 seats = self.seats;
        (outcome.right, outcome.wrong, outcome.parts) =
        (new uint256[](seats), new uint256[](seats), new uint256[](seats));
        if (verdict.confirmed) outcome.confirmed = 1;
        if (verdict.confirmed || independent) outcome.decided = 1;
        else outcome.split = true;
        // At most 1,000 rounds, whose parts add up to one step.
        unchecked {
            for (uint256 round = 1; round <= verdict.rounds; ++round) {
                Round choices = choicesIn(self, round);
                for (uint256 seat = 0; seat < seats; ++seat) {
                    Choice choice = choices.choiceOf(seat);
                    if (choice == verdict.leader && verdict.confirmed) ++outcome.right[seat];
                    else if (choice == verdict.leader) outcome.parts[seat] += verdict.part;
                    else if (verdict.confirmed && choice.isAmong(MAX_ANSWERS)) ++outcome.wrong[seat];
                }
            }
        }
    }

    /// @dev Adds one round to `votes`, and returns the weight of the seats that have not voted in it.
    function _countRound(Round choices, uint256[] memory weights, uint256[] memory votes)
        private
        pure
        returns (uint256 untaken)
    {
        // At most 32,000 weights of 32 bits.
        unchecked {
            for (uint256 seat = 0; seat < weights.length; ++seat) {
                Choice choice = choices.choiceOf(seat);
                if (choice == NO_CHOICE) untaken += weights[seat];
                else if (choice != ABSTAINED) votes[choice.number() - 1] += weights[seat];
            }
        }
    }

    /// @dev The word that holds a round, and the bit at which it starts. Rounds go from 1 to 1,000, so nothing wraps.
    function _place(uint256 seats, uint256 round) private pure returns (uint256 index, uint256 shift) {
        unchecked {
            uint256 inFirstWord = FIRST_WORD_BYTES / seats;
            if (round <= inFirstWord) return (0, (round - 1) * seats * 8);
            (uint256 later, uint256 perWord) = (round - 1 - inFirstWord, 32 / seats);
            return (1 + later / perWord, (later % perWord) * seats * 8);
        }
    }

    function _word(OpenStep storage self, uint256 index) private view returns (uint256) {
        return index == 0 ? self.firstWord : self.laterWords[index];
    }
}
