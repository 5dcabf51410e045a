// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {IANSState} from "../interfaces/IANSState.sol";
import {ILifecycle} from "../interfaces/ILifecycle.sol";
import {Unauthorized} from "../interfaces/Parts.sol";
import {Progress, Status, Task} from "../interfaces/Types.sol";
import {IRules} from "../rules/IRules.sol";
import {Directory} from "./Directory.sol";

/// @title Where each task stands, and so what may be done to it. `ILifecycle` has the picture.
abstract contract Lifecycle is ILifecycle, Directory {
    uint256 public constant CANCEL_GRACE = 10 minutes;
    /// @notice Pauses delay the end of a grace period by this at most, so that no role can lock a refund.
    uint256 public constant MAX_GRACE_DELAY = 1 days;

    mapping(uint256 taskId => Task) internal _tasks;

    function cancel(uint256 taskId) external {
        Task storage task = _requireSponsorOrGovernor(taskId);
        if (task.closesAt != 0) revert AlreadyCancelled(graceEndsAt(taskId));
        task.closesAt = uint40(block.timestamp + CANCEL_GRACE);
        task.pausedBeforeCancel = uint40(ANS.pausedFor(taskId));
        emit TaskCancelled(taskId, task.closesAt);
    }

    function close(uint256 taskId) external {
        Phase phase = phaseOf(taskId);
        if (phase == Phase.Ended) revert WrongStatus(_tasks[taskId].progress.status);
        if (phase == Phase.ShutDown) return _end(taskId, Status.Shutdown);
        uint256 closesAt = graceEndsAt(taskId);
        if (closesAt == 0 || (block.timestamp < closesAt && _tasks[taskId].progress.staffed)) {
            revert CannotCloseYet(closesAt);
        }
        _end(taskId, Status.Cancelled);
    }

    function requireCurrent(uint256 taskId, Phase phase, bytes32 termsHash, uint256 epoch, uint256 step, bytes32 state)
        external
        view
        returns (Progress memory progress)
    {
        Task storage task = _known(taskId);
        progress = task.progress;
        if (task.termsHash != termsHash) revert WrongTerms(task.termsHash);
        if (progress.status != Status.Open) revert TaskNotOpen(progress.status);
        if (progress.epoch != epoch || progress.step != step || task.state != state) {
            revert Stale(progress.epoch, progress.step, task.state);
        }
        _requireVoting(taskId, phase);
    }

    function getTask(uint256 taskId) external view returns (Task memory) {
        return _known(taskId);
    }

    function progressOf(uint256 taskId) external view returns (Progress memory progress, bytes32 state) {
        Task storage task = _known(taskId);
        return (task.progress, task.state);
    }

    function rulesOf(uint256 taskId) external view returns (IRules rules, bytes32 params) {
        Task storage task = _known(taskId);
        return (task.terms.rules, task.terms.params);
    }

    function sponsorOf(uint256 taskId) external view returns (address) {
        return _known(taskId).sponsor;
    }

    function relayOf(uint256 taskId) external view returns (address) {
        return _known(taskId).relay;
    }

    function phaseOf(uint256 taskId) public view returns (Phase) {
        Progress storage progress = _known(taskId).progress;
        if (progress.status > Status.Split) return Phase.Ended;
        IANSState.State safety = ANS.stateOf(taskId);
        if (safety == IANSState.State.SHUTDOWN) return Phase.ShutDown;
        if (progress.status == Status.Split) return Phase.Split;
        if (safety == IANSState.State.DANGER) return Phase.Paused;
        // This also keeps the roster's weight above zero, without which the rule would hold with no votes at all.
        if (!progress.staffed) return Phase.Unstaffed;
        return progress.direct ? Phase.Direct : Phase.Relayed;
    }

    function graceEndsAt(uint256 taskId) public view returns (uint256) {
        Task storage task = _tasks[taskId];
        Phase phase = phaseOf(taskId);
        if (task.closesAt == 0 || phase <= Phase.Split) return task.closesAt;
        uint256 latest = task.closesAt + MAX_GRACE_DELAY;
        uint256 end = task.closesAt + ANS.pausedFor(taskId) - task.pausedBeforeCancel;
        return phase == Phase.Paused && end > block.timestamp ? latest : Math.min(end, latest);
    }

    function idleSince(uint256 taskId) public view returns (uint256) {
        return Math.max(_known(taskId).movedAt, ANS.resumedAt(taskId));
    }

    /// @dev Sets the task's final status, and refunds its sponsor.
    function _end(uint256 taskId, Status status) internal virtual;

    /// @param wanted `Phase.Direct` or `Phase.Relayed`.
    function _requireVoting(uint256 taskId, Phase wanted) internal view {
        Phase phase = phaseOf(taskId);
        if (phase == wanted) return;
        if (phase == Phase.Ended || phase == Phase.Split) revert TaskNotOpen(_tasks[taskId].progress.status);
        ANS.requireSafe(taskId);
        if (phase == Phase.Unstaffed) revert TooFewSeats();
        revert WrongMode(phase == Phase.Direct);
    }

    function _requireSponsorOrGovernor(uint256 taskId) internal view returns (Task storage task) {
        task = _running(taskId);
        if (msg.sender != task.sponsor && !ANS.isGovernor(msg.sender)) revert Unauthorized(msg.sender);
    }

    /// @dev A task that has neither ended nor been shut down. It may be paused.
    function _running(uint256 taskId) internal view returns (Task storage task) {
        task = _known(taskId);
        if (task.progress.status > Status.Split) revert WrongStatus(task.progress.status);
        ANS.requireAlive(taskId);
    }

    function _known(uint256 taskId) private view returns (Task storage task) {
        task = _tasks[taskId];
        if (task.progress.status == Status.Unknown) revert UnknownTask(taskId);
    }
}
