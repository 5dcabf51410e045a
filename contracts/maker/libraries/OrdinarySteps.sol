// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {Answers} from "./Answers.sol";
import {ConfirmRule, Threshold} from "./ConfirmRule.sol";
// solhint-disable-next-line no-unused-import
import {Count, SeatCount, WRONG_VOTE} from "./Counts.sol";
import {Records} from "./Records.sol";

/// @title The cheap way through a window's ordinary steps
/// @notice A step is ordinary if it confirms a short answer, and its dissents are all votes for one or two rivals
/// that are never ahead. This library accepts only what `WindowTally` would, with the same result. It refuses
/// nothing: a step that it cannot vouch for it leaves as it found it.
/// @dev Unchecked sums are of at most 1,024 steps, 1,000 rounds and 32 weights of 32 bits, or are offsets into
/// calldata. Reading past the end of a list, or a dissent from a seat that did not sign, does no harm here:
/// `WindowTally` refuses the window for either in the end.
library OrdinarySteps {
    using ConfirmRule for Threshold;

    /// @dev A dissent is compared as the word that starts with it: step, round, seat, and then the rest.
    uint256 private constant ONE_ROUND = 1 << 224;
    uint256 private constant AFTER_SEAT = 2 ** 216 - 1;

    /// @notice Tallies the steps from `step`, and returns the first that is not ordinary, or `last`.
    function tallyFrom(Count memory count, uint256 step, uint256 last) internal pure returns (uint256) {
        if (count.fewestRounds > count.threshold.maxRounds) return step;
        unchecked {
            for (; step < last; ++step) {
                if (Records.numberAt(count.dissent) != step) {
                    step = _skipUnanimous(count, step, last);
                    if (step == last) break;
                }
                if (!_tallyContested(count, step)) break;
            }
        }
        return step;
    }

    /// @dev Where nobody dissents, the rule holds first in `fewestRounds`. Returns the first step that is not so.
    function _skipUnanimous(Count memory count, uint256 from, uint256 last) private pure returns (uint256 step) {
        if (count.dissent < count.dissentsEnd) last = Math.min(last, Records.numberAt(count.dissent));
        (uint256 size, bytes32 mask, uint256 rounds) = (count.size, count.mask, count.fewestRounds);
        unchecked {
            uint256 record = count.steps + from * size;
            for (uint256 end = count.steps + last * size; record < end; record += size) {
                if (Records.numberAt(record) != rounds) break;
                if (!Answers.isShort(Records.answerAt(record, mask))) break;
            }
            step = (record - count.steps) / size;
            count.rounds += (step - from) * rounds;
        }
    }

    function _tallyContested(Count memory count, uint256 step) private pure returns (bool ordinary) {
        uint256 end = count.dissent;
        uint256 sums = 0;
        // Nothing confirms before `fewestRounds`, so the rounds up to it are added together.
        uint256 round = count.fewestRounds;
        unchecked {
            uint256 previous = (step << 240) | (ONE_ROUND - 1);
            for (uint256 limit = previous + round * ONE_ROUND;; (previous, limit) = (limit, limit + ONE_ROUND)) {
                (end, sums) = _addDissents(count.seats, end, sums, previous, limit);
                uint256 others = uint64(sums);
                uint256 agreeing = round * count.present - others;
                uint256 runnerUp = Math.max(uint64(sums >> 64), uint64(sums >> 128));
                if (count.threshold.holds(round, agreeing, runnerUp, others)) break;
                if (runnerUp > agreeing) return _takeBack(count, end);
                if (++round > count.threshold.maxRounds) return _takeBack(count, end);
            }

            (uint256 size, bytes32 mask) = (count.size, count.mask);
            uint256 record = count.steps + step * size;
            bytes32 shared = Records.answerAt(record, mask);
            if (Records.numberAt(record) != round) return _takeBack(count, end);
            if (!Answers.isShort(shared)) return _takeBack(count, end);
            uint256 rivals = _rivalsBehind(sums, count.rival, size, mask, step, shared);
            if (rivals == 0) return _takeBack(count, end);

            (count.dissent, count.rival, count.rounds) = (end, count.rival + rivals * size, count.rounds + round);
        }
        return true;
    }

    /// @dev Undoes `_addDissents` up to `end`, for a step that turns out not to be ordinary.
    function _takeBack(Count memory count, uint256 end) private pure returns (bool ordinary) {
        for (uint256 position = count.dissent; position < end; position += Records.DISSENT_SIZE) {
            (, uint256 seat,) = Records.dissentAt(position);
            count.seats[seat] = count.seats[seat].minusWrongVote();
        }
        return false;
    }

    /// @dev Counts a wrong vote for each dissent, for as long as they ascend from `previous` towards `limit`, so
    /// that no turn counts twice.
    /// @param sums Three sums of 64 bits: the weight of all the dissents, of choice 1 and of choice 2. Other
    /// choices, and the seats' counts of wrong votes, only reach the bits above those.
    function _addDissents(SeatCount[256] memory seats, uint256 position, uint256 sums, uint256 previous, uint256 limit)
        private
        pure
        returns (uint256, uint256)
    {
        assembly ("memory-safe") {
            for { let word := calldataload(position) } and(gt(word, previous), lt(word, limit)) {} {
                let slot := add(seats, shl(5, byte(4, word)))
                let weight := mload(slot)
                mstore(slot, add(weight, WRONG_VOTE))
                sums := add(add(sums, weight), shl(shl(6, byte(5, word)), weight))

                previous := or(word, AFTER_SEAT)
                position := add(position, 6)
                word := calldataload(position)
            }
        }
        return (position, sums);
    }

    /// @dev 1 or 2 if all the dissents in `sums` are votes for that many rivals, which stand at `position` in
    /// ascending order and differ from `shared`; otherwise 0. Any further rival is one that nobody gave, and stays
    /// unread.
    function _rivalsBehind(uint256 sums, uint256 position, uint256 size, bytes32 mask, uint256 step, bytes32 shared)
        private
        pure
        returns (uint256 rivals)
    {
        assembly ("memory-safe") {
            let forFirst := and(shr(64, sums), 0xFFFFFFFFFFFFFFFF)
            let forSecond := and(shr(128, sums), 0xFFFFFFFFFFFFFFFF)
            let fault := or(iszero(forFirst), xor(add(forFirst, forSecond), and(sums, 0xFFFFFFFFFFFFFFFF)))

            let first := and(calldataload(add(position, 2)), mask)
            fault := or(or(fault, xor(shr(240, calldataload(position)), step)), or(iszero(first), eq(first, shared)))
            rivals := iszero(fault)
            if forSecond {
                position := add(position, size)
                let second := and(calldataload(add(position, 2)), mask)
                fault := or(or(fault, xor(shr(240, calldataload(position)), step)), eq(second, shared))
                rivals := shl(1, and(iszero(fault), gt(second, first)))
            }
        }
    }
}
