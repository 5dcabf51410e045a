// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @notice A set of numbers under 256, such as seats. Bit `i` says whether it has `i`.
type BitSet is uint256;

BitSet constant EMPTY = BitSet.wrap(0);

using BitSets for BitSet global;

library BitSets {
    function plus(BitSet self, uint256 member) internal pure returns (BitSet) {
        return BitSet.wrap(BitSet.unwrap(self) | (1 << member));
    }

    function minus(BitSet self, uint256 member) internal pure returns (BitSet) {
        return BitSet.wrap(BitSet.unwrap(self) & ~(1 << member));
    }

    function has(BitSet self, uint256 member) internal pure returns (bool) {
        return (BitSet.unwrap(self) >> member) & 1 == 1;
    }

    /// @notice Whether it has `member` or any higher number.
    function reaches(BitSet self, uint256 member) internal pure returns (bool) {
        return BitSet.unwrap(self) >> member != 0;
    }

    /// @notice Whether it has all the numbers under `count`, and no others.
    function isFirst(BitSet self, uint256 count) internal pure returns (bool) {
        return BitSet.unwrap(self) == (1 << count) - 1;
    }

    function isEmpty(BitSet self) internal pure returns (bool) {
        return BitSet.unwrap(self) == 0;
    }
}
