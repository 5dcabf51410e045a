// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IANSState} from "../interfaces/IANSState.sol";
import {ICapabilityIssuer} from "../interfaces/ICapabilityIssuer.sol";
import {IVagalBrake} from "../interfaces/IVagalBrake.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";

contract CapabilityIssuer is ICapabilityIssuer {
    struct Capability {
        bool held;
        uint8 seat;
        uint40 expiresAt;
        uint64 changes;
    }

    address private immutable MANAGER;
    IANSState private immutable ANS;
    IVagalBrake private immutable BRAKE;

    mapping(uint256 taskId => mapping(address holder => Capability)) public capabilityOf;

    constructor(Parts memory parts) {
        MANAGER = parts.manager;
        ANS = IANSState(parts.ans);
        BRAKE = IVagalBrake(parts.brake);
    }

    function issue(uint256 taskId, address holder, uint8 seat) external {
        if (msg.sender != MANAGER) revert Unauthorized(msg.sender);
        Capability storage capability = capabilityOf[taskId][holder];
        (capability.held, capability.seat) = (true, seat);
        _grant(taskId, holder, capability);
    }

    function revoke(uint256 taskId, address holder) external {
        if (msg.sender != MANAGER) revert Unauthorized(msg.sender);
        Capability storage capability = capabilityOf[taskId][holder];
        (capability.held, capability.expiresAt) = (false, 0);
        ++capability.changes;
        emit CapabilityRevoked(taskId, holder);
    }

    function renew(uint256 taskId) external {
        ANS.requireAlive(taskId);
        _grant(taskId, msg.sender, _held(taskId, msg.sender));
    }

    function seatOf(uint256 taskId, address holder) external view returns (uint256) {
        ANS.requireAlive(taskId);
        return _liveSeat(taskId, holder);
    }

    function votingSeatOf(uint256 taskId, address holder) external view returns (uint256) {
        ANS.requireSafe(taskId);
        return _liveSeat(taskId, holder);
    }

    function _grant(uint256 taskId, address holder, Capability storage capability) private {
        capability.expiresAt = uint40(block.timestamp + BRAKE.capabilityLifetime(taskId));
        ++capability.changes;
        emit CapabilityGranted(taskId, holder, capability.expiresAt);
    }

    function _liveSeat(uint256 taskId, address holder) private view returns (uint256) {
        Capability storage capability = _held(taskId, holder);
        if (block.timestamp >= capability.expiresAt) revert CapabilityExpired(taskId, holder, capability.expiresAt);
        return capability.seat;
    }

    function _held(uint256 taskId, address holder) private view returns (Capability storage capability) {
        capability = capabilityOf[taskId][holder];
        if (!capability.held) revert NoCapability(taskId, holder);
    }
}
