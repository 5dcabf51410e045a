// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IANSState} from "../interfaces/IANSState.sol";
import {IVagalBrake} from "../interfaces/IVagalBrake.sol";
import {Parts} from "../interfaces/Parts.sol";
import {MAX_WINDOW} from "../interfaces/Types.sol";

contract VagalBrake is IVagalBrake {
    /// @notice An oracle that has not been heard for this long brakes every task to the floor.
    uint256 public constant ORACLE_SILENCE = 5 minutes;
    uint256 private constant FULL = 100;
    uint256 private constant FLOOR = 10;
    uint256 private constant FULL_UP_TO = 30;
    uint256 private constant FLOOR_FROM = 69;
    uint256 private constant LONGEST_GAP = 10 seconds;
    uint256 private constant LONGEST_CAPABILITY = 1 hours;

    IANSState private immutable ANS;

    constructor(Parts memory parts) {
        ANS = IANSState(parts.ans);
    }

    function requireAllowed(uint256 taskId, uint256 steps, uint256 movedAt) external view {
        (uint256 allowance, uint256 maxSteps, uint256 gap) = limitsOf(taskId);
        if (allowance == 0) revert IANSState.Paused(taskId);
        if (steps > maxSteps) revert WindowTooLarge(steps, maxSteps);
        if (block.timestamp < movedAt + gap) revert TooSoon(movedAt + gap);
    }

    function capabilityLifetime(uint256 taskId) external view returns (uint256) {
        uint256 allowance = allowanceOf(taskId);
        return LONGEST_CAPABILITY * (allowance == 0 ? FLOOR : allowance) / FULL;
    }

    function limitsOf(uint256 taskId) public view returns (uint256 allowance, uint256 maxSteps, uint256 gap) {
        allowance = allowanceOf(taskId);
        return (allowance, MAX_WINDOW * allowance / FULL, LONGEST_GAP * (FULL - allowance) / (FULL - FLOOR));
    }

    function allowanceOf(uint256 taskId) public view returns (uint256) {
        (IANSState.State state, uint256 peak, uint256 heartbeat) = ANS.pressureOn(taskId);
        if (state != IANSState.State.SAFE) return 0;
        if (peak >= FLOOR_FROM || block.timestamp > heartbeat + ORACLE_SILENCE) return FLOOR;
        if (peak <= FULL_UP_TO) return FULL;
        return FULL - (FULL - FLOOR) * (peak - FULL_UP_TO) / (FLOOR_FROM - FULL_UP_TO);
    }
}
