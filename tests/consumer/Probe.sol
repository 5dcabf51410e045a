// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IMicroTaskManager} from "vagusmaker/interfaces/IMicroTaskManager.sol";
import {IPool} from "vagusmaker/periphery/IPool.sol";
import {Offer, PoolConsumer} from "vagusmaker/periphery/consumer/PoolConsumer.sol";
import {Questions} from "vagusmaker/periphery/consumer/Questions.sol";
import {StepProof, StepProofs} from "vagusmaker/periphery/consumer/StepProofs.sol";

/// @notice Gives the tests the libraries' functions.
contract Probe {
    function voted(IMicroTaskManager manager, uint256 taskId, uint256 step, bytes32 question, StepProof calldata proof)
        external
        view
        returns (bytes memory)
    {
        return StepProofs.requireVoted(manager, taskId, step, question, proof);
    }

    function typed(string memory prompt, string memory answerType) external pure returns (bytes memory) {
        return Questions.typed(prompt, answerType);
    }

    function oneOf(string memory prompt, string[] memory choices) external pure returns (bytes memory) {
        return Questions.oneOf(prompt, choices);
    }
}

contract Broken is PoolConsumer {
    constructor(IPool pool) PoolConsumer(pool) {}

    function ask(Offer memory offer) external {
        _ask(Questions.typed("Is it so?", "boolean"), offer);
    }

    function _onAnswer(uint256, bytes calldata) internal pure override {
        revert("broken");
    }

    function _onNoAnswer(uint256) internal pure override {
        revert("broken");
    }
}
