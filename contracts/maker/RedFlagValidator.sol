// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {BitSet, EMPTY} from "../interfaces/BitSet.sol";
import {ILifecycle} from "../interfaces/ILifecycle.sol";
import {IRedFlagValidator} from "../interfaces/IRedFlagValidator.sol";
import {Parts} from "../interfaces/Parts.sol";
import {MAX_WINDOW, Window} from "../interfaces/Types.sol";
import {IRules} from "../rules/IRules.sol";
import {Records} from "./libraries/Records.sol";

contract RedFlagValidator is IRedFlagValidator {
    ILifecycle private immutable MANAGER;

    constructor(Parts memory parts) {
        MANAGER = ILifecycle(parts.manager);
    }

    function checkAnswer(uint256 taskId, uint256 step, bytes32 state, bytes32 answer)
        external
        view
        returns (bool legal, bytes32 nextState)
    {
        (IRules rules, bytes32 params) = MANAGER.rulesOf(taskId);
        return rules.next(params, step, state, answer);
    }

    function checkWindow(Window calldata window) external view returns (bytes32, BitSet) {
        uint256 steps = _stepsIn(window);
        if (steps == 0) return (window.state, EMPTY);
        (IRules rules, bytes32 params) = MANAGER.rulesOf(window.taskId);
        (uint256 played, bytes32 state, uint256 choices) =
            rules.play(params, window.firstStep, window.state, window.width, window.steps, window.rivals);
        BitSet illegal = BitSet.wrap(choices);
        if (played != steps || illegal.has(0)) revert IllegalAnswerInWindow(played - 1);
        return (state, illegal);
    }

    function _stepsIn(Window calldata window) private pure returns (uint256 steps) {
        (uint256 size,) = Records.shape(window.width);
        steps = window.steps.length / size;
        bool whole = window.steps.length % size == 0 && window.rivals.length % size == 0
            && window.dissents.length % Records.DISSENT_SIZE == 0;
        if (!whole || window.width > 32 || (steps == 0 && !window.last) || steps > MAX_WINDOW) {
            revert MalformedWindow();
        }
    }
}
