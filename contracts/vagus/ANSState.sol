// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";

import {IAfferentInbox} from "../interfaces/IAfferentInbox.sol";
import {IANSState} from "../interfaces/IANSState.sol";
import {ILifecycle} from "../interfaces/ILifecycle.sol";
import {IMicroTaskManager} from "../interfaces/IMicroTaskManager.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";

contract ANSState is IANSState, AccessControl {
    /// @notice The governor grants and revokes every role, its own included.
    bytes32 public constant GOVERNOR_ROLE = DEFAULT_ADMIN_ROLE;
    bytes32 public constant GUARDIAN_ROLE = keccak256("GUARDIAN_ROLE");
    bytes32 public constant ORACLE_ROLE = keccak256("ORACLE_ROLE");

    uint256 public constant SYSTEM = 0;
    uint256 public constant DWELL = 60 seconds;
    uint8 private constant RELEASE_UNDER = 15;
    uint8 private constant BRAKE_OVER = 30;
    uint8 private constant DANGER_FROM = 70;
    uint8 private constant MAX_VTI = 100;

    IMicroTaskManager private immutable MANAGER;
    address private immutable REFLEX;
    IAfferentInbox private immutable INBOX;

    mapping(uint256 scope => Tone) private _tones;

    constructor(Parts memory parts, address governor, address guardian, address oracle) {
        MANAGER = IMicroTaskManager(parts.manager);
        REFLEX = parts.reflex;
        INBOX = IAfferentInbox(parts.inbox);
        _grantRole(GOVERNOR_ROLE, governor);
        _grantRole(GUARDIAN_ROLE, guardian);
        _grantRole(ORACLE_ROLE, oracle);
        _tones[SYSTEM].readAt = uint40(block.timestamp);
    }

    function postReading(uint256 scope, uint256 vti, uint256 observedBlock, bytes32 evidence) external {
        if (!hasRole(ORACLE_ROLE, msg.sender)) revert NotOracle(msg.sender);
        if (vti > MAX_VTI) revert VtiOutOfRange(vti);
        Tone storage tone = _alive(scope);
        uint256 firstBlock = _max(tone.nextBlock, _max(tone.resumedBlock, _tones[SYSTEM].resumedBlock));
        if (observedBlock < firstBlock || observedBlock > block.number) {
            revert ReadingOutOfOrder(observedBlock, firstBlock);
        }

        (tone.vti, tone.readAt, tone.nextBlock) = (uint8(vti), uint40(block.timestamp), uint48(observedBlock + 1));
        // The brake holds its worst reading until one is well clear, so a VTI that wobbles cannot make it flap.
        if (vti < RELEASE_UNDER) tone.peak = 0;
        else if (vti > BRAKE_OVER && vti > tone.peak) tone.peak = uint8(vti);
        ++tone.changes;
        emit ToneRead(scope, uint8(vti), observedBlock, evidence);

        if (vti >= DANGER_FROM && tone.state == State.SAFE) _enter(scope, State.DANGER);
        INBOX.record(scope, IAfferentInbox.Source.Oracle, msg.sender, evidence);
    }

    function pause(uint256 scope) external {
        if (!hasRole(GUARDIAN_ROLE, msg.sender) && !isGovernor(msg.sender)) revert Unauthorized(msg.sender);
        Tone storage tone = _alive(scope);
        // Refused, or a guardian could restart the dwell for ever.
        if (tone.byGuardian) revert Paused(scope);
        tone.byGuardian = true;
        _enter(scope, State.DANGER);
    }

    function resume(uint256 scope) external {
        Tone storage tone = _alive(scope);
        if (tone.state != State.DANGER) revert NotPaused(scope);
        bool sponsorMay = scope != SYSTEM && !tone.byGuardian && msg.sender == MANAGER.sponsorOf(scope);
        if (!sponsorMay && !isGovernor(msg.sender)) revert Unauthorized(msg.sender);
        if (block.timestamp < tone.pausedAt + DWELL) revert StillDwelling(tone.pausedAt + DWELL);

        (tone.vti, tone.peak, tone.byGuardian) = (0, 0, false);
        (tone.resumedAt, tone.resumedBlock) = (uint40(block.timestamp), uint48(block.number));
        _enter(scope, State.SAFE);
    }

    function shutDown(uint256 scope) external {
        if (msg.sender != REFLEX && !isGovernor(msg.sender)) revert Unauthorized(msg.sender);
        _alive(scope);
        _enter(scope, State.SHUTDOWN);
    }

    function toneOf(uint256 scope) external view returns (Tone memory) {
        return _tones[scope];
    }

    function pressureOn(uint256 taskId) external view returns (State state, uint256 peak, uint256 heartbeat) {
        return (stateOf(taskId), _max(_tones[taskId].peak, _tones[SYSTEM].peak), _tones[SYSTEM].readAt);
    }

    function resumedAt(uint256 taskId) external view returns (uint256) {
        return _max(_tones[taskId].resumedAt, _tones[SYSTEM].resumedAt);
    }

    function pausedFor(uint256 taskId) external view returns (uint256) {
        uint40 time = _systemClock();
        return block.timestamp - (taskId == SYSTEM ? time : _clock(_tones[taskId], time));
    }

    function requireSafe(uint256 taskId) external view {
        if (stateOf(taskId) == State.SAFE) return;
        requireAlive(taskId);
        revert Paused(_tones[SYSTEM].state == State.DANGER ? SYSTEM : taskId);
    }

    function requireAlive(uint256 taskId) public view {
        if (_tones[SYSTEM].state == State.SHUTDOWN) revert ShutDown(SYSTEM);
        if (_tones[taskId].state == State.SHUTDOWN) revert ShutDown(taskId);
    }

    function stateOf(uint256 taskId) public view returns (State) {
        (State own, State system) = (_tones[taskId].state, _tones[SYSTEM].state);
        return own > system ? own : system;
    }

    function isGovernor(address account) public view returns (bool) {
        return hasRole(GOVERNOR_ROLE, account);
    }

    function _enter(uint256 scope, State state) private {
        Tone storage tone = _tones[scope];
        // A task's clock runs on the system's, so that time in which both are paused is lost only once.
        uint40 time = scope == SYSTEM ? uint40(block.timestamp) : _systemClock();
        if (state == State.SAFE) tone.behind = time - tone.stoppedAt;
        else tone.stoppedAt = _clock(tone, time);
        tone.state = state;
        if (state == State.DANGER) tone.pausedAt = uint40(block.timestamp);
        ++tone.changes;
        emit StateChanged(scope, state, msg.sender);
    }

    function _alive(uint256 scope) private view returns (Tone storage) {
        if (scope != SYSTEM && (scope < MANAGER.firstTaskId() || scope > MANAGER.taskCount())) {
            revert ILifecycle.UnknownTask(scope);
        }
        requireAlive(scope);
        return _tones[scope];
    }

    function _systemClock() private view returns (uint40) {
        return _clock(_tones[SYSTEM], uint40(block.timestamp));
    }

    function _clock(Tone storage tone, uint40 time) private view returns (uint40) {
        return tone.state == State.SAFE ? time - tone.behind : tone.stoppedAt;
    }

    function _max(uint256 a, uint256 b) private pure returns (uint256) {
        return a > b ? a : b;
    }
}
