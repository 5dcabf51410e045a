// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {MAX_ROUNDS, MAX_SEATS, ONE, WHOLE_STEP} from "../contracts/interfaces/Types.sol";
import {ConfirmRule, Threshold} from "../contracts/maker/libraries/ConfirmRule.sol";
import {Proof} from "./Proof.sol";

/// @dev Unless a proof says otherwise, it covers all that a task can have: any `lead` and `k` of 32 bits, up to 32 seats
/// with weights of 32 bits, and up to 1,000 rounds. Votes appear as the weight that each answer has, which is all that
/// the rule sees of them. A weight may be zero, so a list also stands for every shorter one. Nothing unchecked here can
/// overflow, since no product takes over 128 bits.
contract ConfirmRuleProof is Proof {
    using ConfirmRule for Threshold;

    struct Ranking {
        uint256 leader;
        uint256 runnerUp;
        uint256 others;
    }

    uint256 private constant WEIGHT_BITS = 48;

    /// @notice Leaving votes out never helps an answer gain its lead. If it is confirmed on some of the votes of these
    /// rounds, it has its lead over each other answer on all of them.
    /// @dev Bounds: up to `answers.length` different answers.
    function check_leavingVotesOutNeverGainsALead(uint256[] calldata answers) external pure {
        (Threshold memory rule, uint256 rounds) = _anyRule();
        uint256[] memory kept = anyList(answers.length, WEIGHT_BITS, "kept");
        uint256[] memory leftOut = anyList(answers.length, WEIGHT_BITS, "leftOut");
        unchecked {
            uint256 cast = sum(kept) + sum(leftOut);
            assume(cast <= rounds * rule.total);
            (uint256 first, uint256 leader, uint256 runnerUp, uint256 others) = ConfirmRule.rank(kept);
            assume(rule.holds(rounds, leader, runnerUp, others));

            uint256 missing = rounds * rule.total - cast;
            for (uint256 rival = 0; rival < answers.length; ++rival) {
                if (rival == first) continue;
                uint256 against = kept[rival] + leftOut[rival] + missing;
                claim((kept[first] + leftOut[first]) * ONE >= against * ONE + rule.lead);
            }
        }
    }

    /// @notice Giving up early never drops a row that could confirm. Once it is over, no votes in later rounds confirm
    /// any answer in any round up to `maxRounds`.
    function check_givingUpDropsNoRowThatCouldConfirm() external pure {
        (Threshold memory rule, uint256 rounds) = _anyRule();
        rule.independent = true;
        (uint256 later, uint256 added) = (_anyRoundFrom(rule, rounds), any(WEIGHT_BITS, "added"));
        unchecked {
            assume(added <= (later - rounds) * rule.total);
            (Ranking memory was, Ranking memory next) = _anyRankings(rounds * rule.total, added);
            assume(rule.isOver(rounds, was.leader, was.runnerUp, was.others));
            claim(!rule.holds(later, next.leader, next.runnerUp, next.others));
        }
    }

    /// @notice `rank` gives the greatest weight, the second greatest, and the sum of all but the greatest. That is all
    /// that `_anyRankings` takes from it.
    /// @dev Bounds: up to `answers.length` different answers.
    function check_rankFindsTheTwoGreatest(uint256[] calldata answers) external pure {
        uint256[] memory votes = anyList(answers.length, WEIGHT_BITS, "votes");
        (uint256 first, uint256 leader, uint256 runnerUp, uint256 others) = ConfirmRule.rank(votes);
        uint256 second = 0;
        for (uint256 i = 0; i < votes.length; ++i) {
            if (i != first) second = Math.max(second, votes[i]);
        }
        unchecked {
            claim(leader == votes[first] && leader >= second && runnerUp == second && leader + others == sum(votes));
        }
    }

    /// @notice The votes for an undecided step's leader earn one whole step at most. `PayProof` builds on this.
    /// @dev A filled seat has one turn in each round.
    function check_partsOfAStepAddUpToOneAtMost() external pure {
        (Threshold memory rule, uint256 rounds) = _anyRule();
        rule.independent = any(1, "independent") == 1;
        (uint256 votes, uint256 leader) = (any(15, "votes"), any(WEIGHT_BITS, "leader"));
        unchecked {
            assume(leader <= rounds * rule.total);
            assume(votes <= rounds * rule.seats);
            uint256 part = rule.partPerVote(rounds, leader);
            claim(part <= WHOLE_STEP && votes * part <= WHOLE_STEP);
        }
    }

    /// @notice Fewer turns than `turnsForQuorum` make no quorum.
    function check_turnsForQuorumSkipsNoQuorum() external pure {
        (Threshold memory rule,) = _anyRule();
        (uint256 turns, uint256 weight) = (any(16, "turns"), any(WEIGHT_BITS, "weight"));
        unchecked {
            assume(turns < rule.turnsForQuorum());
            assume(weight <= turns * rule.heaviest);
            claim(!rule.hasQuorum(weight));
        }
    }

    /// @notice Fewer more turns than `turnsToGo` confirm no answer, in these rounds or with later ones that were empty.
    function check_turnsToGoSkipsNoConfirmation() external pure {
        (Threshold memory rule,) = _anyRule();
        // Whole words, or halmos cuts the terms that meet them in two, which the solver cannot follow.
        (uint256 rounds, uint256 turns) = (any(256, "rounds"), any(256, "turns"));
        assume(turns <= MAX_ROUNDS * MAX_SEATS);
        (uint256 later, uint256 added) = (_anyRoundFrom(rule, rounds), any(WEIGHT_BITS, "added"));
        unchecked {
            assume(added <= turns * rule.heaviest);
            (Ranking memory was, Ranking memory next) = _anyRankings(rounds * rule.total, added);
            assume(next.leader + next.others <= later * rule.total);
            assume(rule.holds(later, next.leader, next.runnerUp, next.others));

            // The first three claims are steps towards the last, which the solver does not find by itself.
            uint256 needed = rule.lead + (was.others + was.runnerUp) * ONE;
            uint256 earliest = Math.max(rounds, Math.divUp(needed, rule.total * ONE));
            claim(earliest <= later);
            claim(earliest * rule.total <= later * rule.total);
            claim(earliest * rule.total >= was.leader + was.others);
            claim(turns >= rule.turnsToGo(rounds, was.leader, was.runnerUp, was.others));
        }
    }

    /// @dev How votes of weight `most` or less may rank, among any number of answers, and how they may once the weight
    /// `added` joins them. The greatest weight then grows by that at most, and the second greatest does not fall.
    function _anyRankings(uint256 most, uint256 added) private pure returns (Ranking memory was, Ranking memory next) {
        was = Ranking(any(WEIGHT_BITS, "leader"), any(WEIGHT_BITS, "runnerUp"), any(WEIGHT_BITS, "others"));
        uint256 gain = any(WEIGHT_BITS, "gain");
        unchecked {
            assume(was.leader + was.others <= most);
            assume(was.runnerUp <= was.leader);
            assume(was.runnerUp <= was.others);
            assume(gain <= added);
            next = Ranking(was.leader + gain, was.runnerUp + any(WEIGHT_BITS, "rise"), was.others + added - gain);
        }
    }

    function _anyRoundFrom(Threshold memory rule, uint256 first) private pure returns (uint256 round) {
        round = any(10, "later");
        assume(first <= round);
        assume(round <= rule.maxRounds);
    }

    /// @dev Any rule for a roster that is not empty, and any number of rounds that it allows, from zero.
    function _anyRule() private pure returns (Threshold memory rule, uint256 rounds) {
        (rule.lead, rule.k, rule.maxRounds) = (any(64, "lead"), any(32, "k"), any(10, "maxRounds"));
        (rule.total, rule.heaviest, rule.seats) = (any(37, "total"), any(32, "heaviest"), any(6, "seats"));
        rounds = any(10, "rounds");
        assume(rule.lead != 0);
        assume(rule.heaviest != 0);
        assume(rule.heaviest <= rule.total);
        assume(rule.seats != 0);
        assume(rule.seats <= MAX_SEATS);
        assume(rounds <= rule.maxRounds);
        assume(rule.maxRounds <= MAX_ROUNDS);
    }
}

contract ConfirmRuleTwin is ConfirmRuleProof {
    function claim(bool) internal pure override {
        assert(false);
    }
}
