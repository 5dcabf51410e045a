// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {BitSet} from "../../interfaces/BitSet.sol";
import {MAX_SEATS} from "../../interfaces/Types.sol";
import {Threshold} from "./ConfirmRule.sol";

/// @notice A signer's weight, plus `WRONG_VOTE` for each of its votes against a confirmed answer. They share a word so
/// that a dissent costs one read and one write. It is zero for a seat that did not sign.
type SeatCount is uint256;

// 2^192
uint256 constant WRONG_VOTE = 0x1000000000000000000000000000000000000000000000000;

using SeatCounts for SeatCount global;

library SeatCounts {
    function weight(SeatCount self) internal pure returns (uint256) {
        return SeatCount.unwrap(self) % WRONG_VOTE;
    }

    function wrongVotes(SeatCount self) internal pure returns (uint256) {
        return SeatCount.unwrap(self) / WRONG_VOTE;
    }

    function plusWrongVote(SeatCount self) internal pure returns (SeatCount) {
        return SeatCount.wrap(SeatCount.unwrap(self) + WRONG_VOTE);
    }

    function minusWrongVote(SeatCount self) internal pure returns (SeatCount) {
        return SeatCount.wrap(SeatCount.unwrap(self) - WRONG_VOTE);
    }
}

/// @notice A window's tally, as far as it has got.
struct Count {
    Threshold threshold;
    // The signers' weight, and the rounds that a step takes if they all agree.
    uint256 present;
    uint256 fewestRounds;
    // The shape of a record, where the steps start, how far the other lists have been read, and where they end.
    uint256 size;
    bytes32 mask;
    uint256 steps;
    uint256 rival;
    uint256 rivalsEnd;
    uint256 dissent;
    uint256 dissentsEnd;
    // The rounds of the confirmed steps.
    uint256 rounds;
    // By seat, for any byte that a dissent may name as one.
    SeatCount[256] seats;
    // By seat: its turns in confirmed steps that were no valid vote.
    uint256[MAX_SEATS] missing;
    // Of the step in hand: its illegal choices, those that its dissents name, and its absent seats.
    BitSet illegal;
    BitSet named;
    BitSet absent;
    // The seats to red-flag.
    BitSet flagged;
    bool hasHashed;
}
