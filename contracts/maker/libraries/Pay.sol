// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ONE, Outcome, WHOLE_STEP} from "../../interfaces/Types.sol";

/// @title Divides the shares that a settlement releases
/// @notice Of the confirmed steps' shares the relay takes its part, and the votes for their answers divide the rest. A
/// vote for the majority's answer on an undecided step earns what it would have if every turn had agreed, and the relay
/// earns nothing. So nobody earns more from a step by forcing it to split.
/// @dev Every division rounds down, and what is not paid stays in the bounty. Nothing can overflow: a share takes 128
/// bits, a count of votes 25, and a seat's parts 105.
library Pay {
    /// @param share What one step releases.
    /// @param relayShare In units of `ONE`.
    function divide(uint256 share, uint256 relayShare, Outcome calldata outcome)
        internal
        pure
        returns (uint256 relayPay, uint256[] memory seatPay)
    {
        (uint256[] calldata right, uint256[] calldata parts) = (outcome.right, outcome.parts);
        seatPay = new uint256[](right.length);
        unchecked {
            uint256 released = outcome.confirmed * share;
            relayPay = released * relayShare / ONE;
            uint256 seatsShare = share * (ONE - relayShare) / ONE;

            uint256 votes = 0;
            for (uint256 seat = 0; seat < right.length; ++seat) {
                votes += right[seat];
            }
            for (uint256 seat = 0; seat < right.length; ++seat) {
                uint256 forConfirmed = votes == 0 ? 0 : (released - relayPay) * right[seat] / votes;
                seatPay[seat] = forConfirmed + seatsShare * parts[seat] / WHOLE_STEP;
            }
        }
    }
}
