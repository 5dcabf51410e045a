// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title Reads the packed lists of a window, in place
/// @notice A record is a 2-byte number, then an answer cut to `width` bytes. A dissent is a 2-byte step, a
/// 2-byte round, a seat and a choice. Steps count from the start of the window, and rounds from 1.
/// @dev A position is an offset into calldata. What is read outside a list's `bounds` is arbitrary.
library Records {
    uint256 internal constant DISSENT_SIZE = 6;

    function bounds(bytes calldata list) internal pure returns (uint256 start, uint256 end) {
        assembly ("memory-safe") {
            start := list.offset
            end := add(start, list.length)
        }
    }

    /// @notice The size of a record, and the mask that cuts a word to its answer.
    function shape(uint256 width) internal pure returns (uint256 size, bytes32 mask) {
        return (width + 2, ~bytes32(type(uint256).max >> (8 * width)));
    }

    /// @notice The number that starts a record or a dissent.
    function numberAt(uint256 position) internal pure returns (uint256 value) {
        assembly ("memory-safe") {
            value := shr(240, calldataload(position))
        }
    }

    function answerAt(uint256 position, bytes32 mask) internal pure returns (bytes32 answer) {
        assembly ("memory-safe") {
            answer := and(calldataload(add(position, 2)), mask)
        }
    }

    /// @return turn The step and the round, as `step << 16 | round`.
    function dissentAt(uint256 position) internal pure returns (uint256 turn, uint256 seat, uint256 choice) {
        assembly ("memory-safe") {
            let word := calldataload(position)
            turn := shr(224, word)
            seat := byte(4, word)
            choice := byte(5, word)
        }
    }
}
