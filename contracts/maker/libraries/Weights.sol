// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib} from "solady/src/utils/FixedPointMathLib.sol";

/// @title Turns reputation into voting weight
library Weights {
    uint256 internal constant UNIT = 1e6;

    /// @notice points^0.7 in millionths, to the nearest.
    function fromPoints(uint256 points) internal pure returns (uint256) {
        if (points == 0) return 0;
        return (uint256(FixedPointMathLib.powWad(int256(points * 1e18), 0.7e18)) + 0.5e12) / 1e12;
    }

    /// @notice Lowers weights until none is over a third of their sum. Three seats or fewer weigh the same.
    /// @param weights Zero for an empty seat. Changed in place.
    function level(uint256[] memory weights) internal pure {
        (uint256 seats, uint256 total, uint256 first, uint256 second) = (0, 0, 0, 0);
        // At most 32 weights of 32 bits, of which `first` and `second` are two.
        unchecked {
            for (uint256 seat = 0; seat < weights.length; ++seat) {
                uint256 weight = weights[seat];
                if (weight != 0) ++seats;
                total += weight;
                if (weight > first) (first, second) = (weight, first);
                else if (weight > second) second = weight;
            }
            // A third of the roster is half of all the others or, if two seats reach it, all of the rest.
            uint256 limit = seats <= 3 ? UNIT : FixedPointMathLib.min((total - first) / 2, total - first - second);
            if (first > limit) lowerTo(weights, limit);
        }
    }

    /// @notice Every filled seat weighs over `UNIT`, so that limit makes them all equal.
    function lowerTo(uint256[] memory weights, uint256 limit) internal pure {
        for (uint256 seat = 0; seat < weights.length; ++seat) {
            if (weights[seat] > limit) weights[seat] = limit;
        }
    }
}
