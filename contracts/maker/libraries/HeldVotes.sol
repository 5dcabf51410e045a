// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {MAX_SEATS} from "../../interfaces/Types.sol";

/// @notice Each seat's right and wrong votes on the direct steps that reputation has yet to count.
struct Held {
    // Eight seats to a word, from the low end. The top of the first word counts the steps.
    uint256[MAX_SEATS / 8] words;
}

/// @title Adds up direct votes, so that one reputation update covers many steps, as it does for a window
library HeldVotes {
    uint256 internal constant MAX_STEPS = 32;
    /// @dev `MAX_STEPS` of 1,000 rounds fit, so one count never carries into the next.
    uint256 private constant COUNT_BITS = 15;
    uint256 private constant STEPS_SHIFT = 16 * COUNT_BITS;

    /// @notice Adds one step's votes. The caller must `take` them before there are more than `MAX_STEPS`.
    function add(Held storage self, uint256[] calldata right, uint256[] calldata wrong) internal {
        uint256 word = 1 << STEPS_SHIFT;
        // Seat numbers are under 32, and the counts fit their bits.
        unchecked {
            for (uint256 seat = 0; seat < right.length; ++seat) {
                word |= (right[seat] | wrong[seat] << COUNT_BITS) << (2 * COUNT_BITS * (seat % 8));
                if (seat % 8 == 7 || seat + 1 == right.length) {
                    self.words[seat / 8] += word;
                    word = 0;
                }
            }
        }
    }

    /// @notice Gives all the votes, and forgets them.
    function take(Held storage self, uint256 seats) internal returns (uint256[] memory right, uint256[] memory wrong) {
        (right, wrong) = (new uint256[](seats), new uint256[](seats));
        uint256 word = 0;
        for (uint256 seat = 0; seat < seats; ++seat) {
            if (seat % 8 == 0) (word, self.words[seat / 8]) = (self.words[seat / 8], 0);
            (right[seat], wrong[seat]) = (word % (1 << COUNT_BITS), (word >> COUNT_BITS) % (1 << COUNT_BITS));
            word >>= 2 * COUNT_BITS;
        }
    }

    function steps(Held storage self) internal view returns (uint256) {
        return self.words[0] >> STEPS_SHIFT;
    }
}
