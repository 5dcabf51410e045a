// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Span} from "./StakeTree.sol";

/// @notice A line of weights from which some spans have been taken.
struct Urn {
    // The weight that is left.
    uint256 weight;
    uint256 count;
    // The first `count` are in use, in ascending order.
    Span[] taken;
}

/// @title Draws without repeats, and without trying again
/// @dev Rejecting repeats would take for ever once one large stake has been drawn. Instead, a point is chosen on what
/// is left of the line, and then moved past the spans that are gone.
library Urns {
    /// @param capacity The most spans that will be taken.
    function create(uint256 weight, uint256 capacity) internal pure returns (Urn memory) {
        return Urn(weight, 0, new Span[](capacity));
    }

    function take(Urn memory self, Span memory span) internal pure {
        uint256 i = self.count++;
        for (; i != 0 && self.taken[i - 1].start > span.start; --i) {
            self.taken[i] = self.taken[i - 1];
        }
        self.taken[i] = span;
        self.weight -= span.weight;
    }

    /// @notice The next point of the whole line. Some weight must be left.
    /// @dev A weight takes 128 bits, so the remainder of a hash is uniform to within 2^-128.
    function nextPoint(Urn memory self, bytes32 seed) internal pure returns (uint256 point) {
        point = uint256(keccak256(abi.encode(seed, self.count))) % self.weight;
        for (uint256 i = 0; i < self.count && self.taken[i].start <= point; ++i) {
            point += self.taken[i].weight;
        }
    }
}
