// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IAfferentInbox} from "../interfaces/IAfferentInbox.sol";
import {ICapabilityIssuer} from "../interfaces/ICapabilityIssuer.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";

contract AfferentInbox is IAfferentInbox {
    address private immutable ANS;
    address private immutable REFLEX;
    ICapabilityIssuer private immutable CAPABILITIES;

    mapping(uint256 scope => uint256) public signalCount;

    constructor(Parts memory parts) {
        ANS = parts.ans;
        REFLEX = parts.reflex;
        CAPABILITIES = ICapabilityIssuer(parts.capabilities);
    }

    function record(uint256 scope, Source source, address account, bytes32 evidence) external {
        if (msg.sender != ANS && msg.sender != REFLEX) revert Unauthorized(msg.sender);
        _signal(scope, source, account, evidence);
    }

    function report(uint256 taskId, bytes32 evidence) external {
        CAPABILITIES.seatOf(taskId, msg.sender);
        _signal(taskId, Source.Seat, msg.sender, evidence);
    }

    function _signal(uint256 scope, Source source, address account, bytes32 evidence) private {
        ++signalCount[scope];
        emit Signalled(scope, source, account, evidence);
    }
}
