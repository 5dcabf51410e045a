// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IAfferentInbox} from "../interfaces/IAfferentInbox.sol";
import {IANSState} from "../interfaces/IANSState.sol";
import {IReflexArc} from "../interfaces/IReflexArc.sol";
import {IReputationToken} from "../interfaces/IReputationToken.sol";
import {ISeating} from "../interfaces/ISeating.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";

contract ReflexArc is IReflexArc {
    struct Damage {
        uint64 redFlags;
        uint64 voters;
        uint64 share;
    }

    uint256 private constant WHOLE = 3e18;

    ISeating private immutable MANAGER;
    address private immutable VOTER;
    address private immutable DIRECT;
    IReputationToken private immutable REPUTATION;
    IANSState private immutable ANS;
    IAfferentInbox private immutable INBOX;

    mapping(uint256 taskId => Damage) public damageOf;
    mapping(uint256 taskId => mapping(address voter => uint256)) public redFlagsOf;

    constructor(Parts memory parts) {
        MANAGER = ISeating(parts.manager);
        VOTER = parts.voter;
        DIRECT = parts.direct;
        REPUTATION = IReputationToken(parts.reputation);
        ANS = IANSState(parts.ans);
        INBOX = IAfferentInbox(parts.inbox);
    }

    function fire(uint256 taskId, address voter, uint256 step, bytes32 proof, uint256 weight, uint256 total) external {
        if (msg.sender != VOTER && msg.sender != DIRECT) revert Unauthorized(msg.sender);

        Damage storage damage = damageOf[taskId];
        ++damage.redFlags;
        if (++redFlagsOf[taskId][voter] == 1) ++damage.voters;
        // Weights are only comparable within one roster, so each red flag takes its share of what was left.
        damage.share = uint64(WHOLE - (WHOLE - damage.share) * (total - weight) / total);
        emit RedFlagged(taskId, voter, step, proof);

        // Unseating counts the voter's earlier votes, which must not make up for the slash.
        MANAGER.unseatFlagged(taskId, voter);
        REPUTATION.slash(taskId, voter);
        INBOX.record(taskId, IAfferentInbox.Source.Reflex, voter, proof);
        bool severe = damage.voters > 1 && damage.share >= WHOLE / 3;
        if (severe && ANS.stateOf(taskId) != IANSState.State.SHUTDOWN) ANS.shutDown(taskId);
    }
}
