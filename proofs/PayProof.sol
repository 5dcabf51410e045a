// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {MAX_WINDOW, ONE, Outcome, WHOLE_STEP} from "../contracts/interfaces/Types.sol";
import {Pay} from "../contracts/maker/libraries/Pay.sol";
import {Proof} from "./Proof.sol";

contract PayProof is Proof {
    /// @notice A settlement never pays more than it releases: one share for each decided step.
    /// @dev Bounds: up to `seats.length` seats. Any share of 128 bits, any relay share, up to 1,024 steps, and up to
    /// 1,000 rounds of each. It assumes only that the parts add up to one step at most for each undecided step.
    function check_aSettlementPaysNoMoreThanItReleases(uint256[] calldata seats) external view {
        (uint256 share, uint256 relayShare) = (any(128, "share"), any(14, "relayShare"));
        uint256 undecided = any(11, "undecided");
        Outcome memory outcome;
        outcome.confirmed = any(11, "confirmed");
        (outcome.right, outcome.parts) = (anyList(seats.length, 20, "right"), anyList(seats.length, 105, "parts"));
        unchecked {
            outcome.decided = outcome.confirmed + undecided;
            assume(outcome.decided <= MAX_WINDOW);
            assume(relayShare <= ONE);
            assume(sum(outcome.parts) <= undecided * WHOLE_STEP);

            (uint256 relayPay, uint256[] memory seatPay) = this.divide(share, relayShare, outcome);
            claim(relayPay + sum(seatPay) <= outcome.decided * share);
        }
    }

    /// @dev The library reads its outcome from calldata.
    function divide(uint256 share, uint256 relayShare, Outcome calldata outcome)
        external
        pure
        returns (uint256, uint256[] memory)
    {
        return Pay.divide(share, relayShare, outcome);
    }
}

contract PayTwin is PayProof {
    function claim(bool) internal pure override {
        assert(false);
    }
}
