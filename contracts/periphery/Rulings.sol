// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IDirectory} from "../interfaces/IDirectory.sol";
import {IStepRecord} from "../interfaces/IStepRecord.sol";
import {Unauthorized} from "../interfaces/Parts.sol";
import {Answers} from "../maker/libraries/Answers.sol";
import {IAnyManager} from "./IAnyManager.sol";
import {IPayers} from "./IPayers.sol";
import {IRulings} from "./IRulings.sol";

contract Rulings is IRulings {
    IDirectory private immutable MANAGER;

    uint256 public deployedBlock = block.number;
    uint256 public sampleCount;
    mapping(uint256 taskId => Logged) private _logged;

    modifier whileListed() {
        if (MANAGER.peripheryOf("rulings") != address(this)) revert NotListed();
        _;
    }

    constructor(IDirectory directory) {
        MANAGER = directory;
    }

    function rule(Ruling[] calldata rulings) external whileListed {
        uint256 steps = 0;
        for (uint256 i = 0; i < rulings.length; ++i) {
            (uint256 taskId, uint256 step, bytes calldata answer) =
                (rulings[i].taskId, rulings[i].step, rulings[i].answer);
            if (i == 0 || taskId != rulings[i - 1].taskId) (steps,) = _sponsored(taskId);
            if (step >= steps) revert StepNotReached(taskId, step);
            if (!Answers.isVotable(answer)) revert Answers.AnswerNotVotable(answer.length);
            ++_log(taskId, keccak256(abi.encode(step, answer))).rulings;
            emit Ruled(taskId, step, answer);
        }
    }

    function announce(uint256[] calldata taskIds, bytes32 population, uint256 rows, uint256 size) external whileListed {
        if (taskIds.length == 0 || size == 0 || size > rows) revert BadSample();
        bytes32[] memory roots = new bytes32[](taskIds.length);
        for (uint256 i = 0; i < taskIds.length; ++i) {
            if (i > 0 && taskIds[i] <= taskIds[i - 1]) revert BadSample();
            (, IStepRecord record) = _sponsored(taskIds[i]);
            roots[i] = record.rootOf(taskIds[i]);
        }

        uint256 number = ++sampleCount;
        bytes32 entry = keccak256(abi.encode(block.number, number, taskIds, roots, population, rows, size));
        emit SampleAnnounced(number, taskIds, roots, population, rows, size);
        for (uint256 i = 0; i < taskIds.length; ++i) {
            ++_log(taskIds[i], entry).samples;
            emit TaskSampled(taskIds[i], number);
        }
    }

    function loggedOf(uint256 taskId) external view returns (Logged memory) {
        return _logged[taskId];
    }

    function manager() external view returns (address) {
        return address(MANAGER);
    }

    function _log(uint256 taskId, bytes32 entry) private returns (Logged storage logged) {
        logged = _logged[taskId];
        logged.hash = keccak256(abi.encode(logged.hash, entry));
    }

    /// @dev Reverts unless the caller is the task's sponsor, or the payer that its sponsor names.
    function _sponsored(uint256 taskId) private view returns (uint256 steps, IStepRecord record) {
        address home;
        (home, record) = _homeOf(MANAGER, taskId);
        address sponsor = IAnyManager(home).sponsorOf(taskId);
        if (sponsor != msg.sender && !_isPayer(sponsor, taskId)) revert Unauthorized(msg.sender);
        (,, steps) = IAnyManager(home).progressOf(taskId);
    }

    /// @dev Most sponsors have no such function, and may answer with nothing at all.
    function _isPayer(address sponsor, uint256 taskId) private view returns (bool) {
        (bool answered, bytes memory payer) = sponsor.staticcall(abi.encodeCall(IPayers.payerOf, taskId));
        return answered && keccak256(payer) == keccak256(abi.encode(msg.sender));
    }

    function _homeOf(IDirectory directory, uint256 taskId) private view returns (address home, IStepRecord record) {
        try directory.version() {
            bool isEarlier = taskId != 0 && taskId < directory.firstTaskId();
            if (isEarlier) return _homeOf(IDirectory(directory.predecessor()), taskId);
            return (address(directory), IStepRecord(directory.parts().record));
        } catch {
            // Version 1 lacks that function, has no predecessor, and keeps the roots itself.
            return (address(directory), IStepRecord(address(directory)));
        }
    }
}
