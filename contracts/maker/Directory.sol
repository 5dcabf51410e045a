// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IANSState} from "../interfaces/IANSState.sol";
import {ICapabilityIssuer} from "../interfaces/ICapabilityIssuer.sol";
import {IDirectory} from "../interfaces/IDirectory.sol";
import {IDirectVoting} from "../interfaces/IDirectVoting.sol";
import {IRedFlagValidator} from "../interfaces/IRedFlagValidator.sol";
import {IReputationToken} from "../interfaces/IReputationToken.sol";
import {IStepRecord} from "../interfaces/IStepRecord.sol";
import {IVagalBrake} from "../interfaces/IVagalBrake.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";

abstract contract Directory is IDirectory {
    address internal immutable VOTER;
    IRedFlagValidator internal immutable VALIDATOR;
    IReputationToken internal immutable REPUTATION;
    ICapabilityIssuer internal immutable CAPABILITIES;
    address internal immutable REFLEX;
    IANSState internal immutable ANS;
    IVagalBrake internal immutable BRAKE;
    address internal immutable INBOX;
    IDirectVoting internal immutable DIRECT;
    IStepRecord internal immutable RECORD;

    uint256 public deployedBlock = block.number;
    address public predecessor;
    uint256 public firstTaskId;
    uint256 public taskCount;
    mapping(bytes32 label => address) public peripheryOf;

    constructor(Parts memory wiring, address earlier) {
        VOTER = wiring.voter;
        VALIDATOR = IRedFlagValidator(wiring.validator);
        REPUTATION = IReputationToken(wiring.reputation);
        CAPABILITIES = ICapabilityIssuer(wiring.capabilities);
        REFLEX = wiring.reflex;
        ANS = IANSState(wiring.ans);
        BRAKE = IVagalBrake(wiring.brake);
        INBOX = wiring.inbox;
        DIRECT = IDirectVoting(wiring.direct);
        RECORD = IStepRecord(wiring.record);

        if (earlier != address(0)) (predecessor, taskCount) = (earlier, IDirectory(earlier).taskCount());
        firstTaskId = taskCount + 1;
    }

    function setPeriphery(bytes32 label, address implementation) external {
        if (!ANS.isGovernor(msg.sender)) revert Unauthorized(msg.sender);
        peripheryOf[label] = implementation;
        emit PeripherySet(label, implementation);
    }

    function parts() external view returns (Parts memory) {
        return Parts({
            manager: address(this),
            voter: VOTER,
            validator: address(VALIDATOR),
            reputation: address(REPUTATION),
            capabilities: address(CAPABILITIES),
            reflex: REFLEX,
            ans: address(ANS),
            brake: address(BRAKE),
            inbox: INBOX,
            direct: address(DIRECT),
            record: address(RECORD)
        });
    }

    function version() external pure returns (uint256) {
        return 2;
    }
}
