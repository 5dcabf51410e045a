// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {Standing} from "../../interfaces/IReputationToken.sol";

/// @title How votes and red flags change reputation
library Reputation {
    uint16 internal constant START = 500;
    uint16 internal constant FIRST_CAP = 1000;
    uint16 internal constant LAST_CAP = 2000;
    uint16 internal constant CAP_STEP = 5;
    uint16 internal constant SEAT_FLOOR = 100;
    uint16 internal constant RED_FLAG_COST = 100;

    /// @notice points = clamp((points + 20 right - 30 wrong) / (1 + 15 right / cap), 0, cap)
    /// @dev One update stands for any number of votes, and never overshoots the level that they lead to.
    function addVotes(Standing memory self, uint256 right, uint256 wrong) internal view {
        // A settlement has at most 1,024,000 votes from a seat, and points and the cap are at most 2,000.
        unchecked {
            uint24 today = uint24(block.timestamp / 1 days);
            if (today != self.day) {
                bool goodDay = self.dayRight != 0 && self.dayRight >= 9 * uint256(self.dayWrong);
                if (goodDay && self.cap < LAST_CAP) self.cap += CAP_STEP;
                (self.day, self.dayRight, self.dayWrong) = (today, 0, 0);
            }
            self.dayRight += uint48(right);
            self.dayWrong += uint48(wrong);

            uint256 gross = Math.zeroFloorSub(self.points + 20 * right, 30 * wrong);
            uint256 divisor = self.cap + 15 * right;
            // To the nearest point: always rounding down would drain a voter whose updates are small.
            self.points = uint16(Math.min((gross * self.cap + divisor / 2) / divisor, self.cap));
        }
    }

    function addRedFlag(Standing memory self) internal pure {
        self.points = uint16(Math.min(Math.zeroFloorSub(self.points, RED_FLAG_COST), FIRST_CAP));
        (self.cap, self.dayRight, self.dayWrong) = (FIRST_CAP, 0, 0);
    }

    /// @dev A readmitted voter under the floor keeps its seat for as long as it climbs.
    function losesSeat(uint256 pointsBefore, uint256 pointsAfter, uint256 wrong) internal pure returns (bool) {
        return pointsAfter < SEAT_FLOOR && pointsAfter <= pointsBefore && wrong != 0;
    }
}
