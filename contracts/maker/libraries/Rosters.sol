// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ISeating} from "../../interfaces/ISeating.sol";
import {MAX_SEATS} from "../../interfaces/Types.sol";

/// @notice A task's seats. A seat keeps its number while it is held; an empty one has no voter and no weight.
struct Roster {
    // Eight weights to a word, from the low end. The top byte of the first word is one past the highest seat ever
    // filled, so that a roster of up to eight is read from one slot.
    uint256[MAX_SEATS / 8] words;
    address[MAX_SEATS] voters;
}

/// @title Keeps a roster
library Rosters {
    uint256 internal constant NO_SEAT = type(uint256).max;
    /// @dev The highest weight, 2000^0.7 in millionths, takes 28 bits.
    uint256 private constant WEIGHT_BITS = 28;
    uint256 private constant SIZE_SHIFT = 248;

    /// @notice Gives `voter` the first empty seat.
    function fill(Roster storage self, address voter) internal returns (uint256 seat) {
        seat = find(self, address(0));
        if (seat == NO_SEAT) {
            seat = size(self);
            if (seat == MAX_SEATS) revert ISeating.RosterFull();
            self.words[0] += 1 << SIZE_SHIFT;
        }
        self.voters[seat] = voter;
    }

    /// @param weights One for each seat.
    function setWeights(Roster storage self, uint256[] memory weights) internal {
        uint256 word = weights.length << SIZE_SHIFT;
        // Seat numbers are under 32.
        unchecked {
            for (uint256 seat = 0; seat < weights.length; ++seat) {
                word |= weights[seat] << (WEIGHT_BITS * (seat % 8));
                if (seat % 8 == 7 || seat + 1 == weights.length) (self.words[seat / 8], word) = (word, 0);
            }
        }
    }

    function allWeights(Roster storage self) internal view returns (uint256[] memory weights) {
        weights = new uint256[](size(self));
        uint256 word = 0;
        for (uint256 seat = 0; seat < weights.length; ++seat) {
            word = seat % 8 == 0 ? self.words[seat / 8] : word >> WEIGHT_BITS;
            weights[seat] = word % (1 << WEIGHT_BITS);
        }
    }

    function allVoters(Roster storage self) internal view returns (address[] memory voters) {
        voters = new address[](size(self));
        for (uint256 seat = 0; seat < voters.length; ++seat) {
            voters[seat] = self.voters[seat];
        }
    }

    /// @return seat The first seat that `voter` holds, or `NO_SEAT`.
    function find(Roster storage self, address voter) internal view returns (uint256 seat) {
        for (uint256 seats = size(self); seat < seats; ++seat) {
            if (self.voters[seat] == voter) return seat;
        }
        return NO_SEAT;
    }

    function filled(Roster storage self) internal view returns (uint256 count) {
        for (uint256 seat = size(self); seat != 0; --seat) {
            if (self.voters[seat - 1] != address(0)) ++count;
        }
    }

    function size(Roster storage self) internal view returns (uint256) {
        return self.words[0] >> SIZE_SHIFT;
    }
}
