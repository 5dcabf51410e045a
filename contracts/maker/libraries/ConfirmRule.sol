// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {ONE, Progress, WHOLE_STEP} from "../../interfaces/Types.sol";

/// @notice The confirm rule, as it applies to one roster.
struct Threshold {
    // The task's lead times the heaviest seat's weight.
    uint256 lead;
    // Zero where the task's k is 1, which switches that condition off.
    uint256 k;
    // The weight of the whole roster, and of its heaviest seat.
    uint256 total;
    uint256 heaviest;
    // The seats that are filled.
    uint256 seats;
    uint256 maxRounds;
    bool independent;
}

/// @title The one rule that confirms a step or gives it up, for direct votes and windows alike
/// @dev Nothing here can overflow: weights, `lead` and `k` are 32 bits, and there are at most 32,000 turns.
library ConfirmRule {
    function thresholdOf(Progress memory progress, uint256[] memory weights) internal pure returns (Threshold memory) {
        (uint256 heaviest, uint256 total, uint256 seats) = (0, 0, 0);
        for (uint256 seat = 0; seat < weights.length; ++seat) {
            uint256 weight = weights[seat];
            (total, heaviest) = (Math.rawAdd(total, weight), Math.max(heaviest, weight));
            if (weight != 0) seats = Math.rawAdd(seats, 1);
        }
        uint256 k = progress.k == ONE ? 0 : progress.k;
        return Threshold(progress.lead * heaviest, k, total, heaviest, seats, progress.maxRounds, progress.independent);
    }

    /// @notice Whether the leading answer is confirmed after `rounds` rounds.
    ///
    ///     leader - runnerUp - missing >= lead * heaviest      and      leader >= k * others
    ///
    /// @param others The weight of all the other valid votes, the runner-up's among them.
    function holds(Threshold memory self, uint256 rounds, uint256 leader, uint256 runnerUp, uint256 others)
        internal
        pure
        returns (bool)
    {
        // Valid votes are a part of all turns.
        unchecked {
            // Every turn without a valid vote counts against the leader, so leaving votes out never helps it.
            uint256 missing = rounds * self.total - leader - others;
            return leader * ONE >= Math.max((runnerUp + missing) * ONE + self.lead, self.k * others);
        }
    }

    /// @notice Whether an answer that `holds` would still hold if all the `outstanding` weight voted against it.
    /// @dev Those turns count against its lead already, as missing ones.
    function withstands(Threshold memory self, uint256 leader, uint256 others, uint256 outstanding)
        internal
        pure
        returns (bool)
    {
        return leader * ONE >= self.k * (others + outstanding);
    }

    /// @notice Whether a step that has confirmed nothing in `rounds` rounds has no more to come: they are used up, or it
    /// is independent and could not confirm even if every remaining turn went to its leader.
    function isOver(Threshold memory self, uint256 rounds, uint256 leader, uint256 runnerUp, uint256 others)
        internal
        pure
        returns (bool)
    {
        if (!self.independent) return rounds == self.maxRounds;
        return !holds(self, self.maxRounds, leader + (self.maxRounds - rounds) * self.total, runnerUp, others);
    }

    /// @notice The part of a step that each vote for its leader earns if it is left undecided after `rounds` rounds:
    /// one turn's, if the leader has over half the weight of all the turns, and otherwise none.
    function partPerVote(Threshold memory self, uint256 rounds, uint256 leader) internal pure returns (uint256) {
        return self.independent && 2 * leader > rounds * self.total ? WHOLE_STEP / (rounds * self.seats) : 0;
    }

    /// @param votes The weight of the valid votes for each candidate.
    /// @return first The leading candidate, and then the weights that `holds` takes.
    function rank(uint256[] memory votes)
        internal
        pure
        returns (uint256 first, uint256 leader, uint256 runnerUp, uint256 others)
    {
        // The leader's votes are a part of all that are added up.
        unchecked {
            for (uint256 i = 0; i < votes.length; ++i) {
                uint256 weight = votes[i];
                others += weight;
                if (weight > leader) (first, leader, runnerUp) = (i, weight, leader);
                else if (weight > runnerUp) runnerUp = weight;
            }
            others -= leader;
        }
    }

    /// @notice The rounds that a step takes when all the `present` weight agrees. None confirms in fewer.
    function fewestRounds(Threshold memory self, uint256 present) internal pure returns (uint256) {
        if (2 * present <= self.total) return type(uint256).max;
        return Math.divUp(self.lead, (2 * present - self.total) * ONE);
    }

    /// @notice With these votes in the first `rounds` rounds, no answer gains its lead there, or in rounds that are
    /// still empty, on fewer more turns than this.
    /// @dev A turn gains at most twice the heaviest weight: the leader has one vote more, and one fewer is missing.
    function turnsToGo(Threshold memory self, uint256 rounds, uint256 leader, uint256 runnerUp, uint256 others)
        internal
        pure
        returns (uint256)
    {
        // Valid votes are a part of all turns.
        unchecked {
            // In fewer rounds the lead is out of reach, even if every missing turn goes to the leader.
            rounds = Math.max(rounds, Math.divUp(self.lead + (others + runnerUp) * ONE, self.total * ONE));
            uint256 missing = rounds * self.total - leader - others;
            uint256 shortfall = Math.zeroFloorSub((runnerUp + missing) * ONE + self.lead, leader * ONE);
            return Math.divUp(shortfall, 2 * self.heaviest * ONE);
        }
    }

    /// @notice Whether enough weight has answered every round for a step to be split, rather than stalled.
    function hasQuorum(Threshold memory self, uint256 weight) internal pure returns (bool) {
        return 4 * weight >= 3 * self.total;
    }

    /// @notice No fewer turns than this make a quorum.
    function turnsForQuorum(Threshold memory self) internal pure returns (uint256) {
        return Math.divUp(3 * self.total, 4 * self.heaviest);
    }
}
