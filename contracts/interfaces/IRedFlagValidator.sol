// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {BitSet} from "./BitSet.sol";
import {Window} from "./Types.sol";

/// @title Checks answers against a task's rules
/// @notice An illegal answer is reported, so that the reflex can act on it. A revert inside the rules reverts
/// the whole call and so flags nobody. Rules are only ever reached by a static call.
interface IRedFlagValidator {
    /// @notice The lists do not hold whole records, or there are too few steps or too many.
    error MalformedWindow();
    /// @notice An illegal answer belongs among the rivals of a window's last step.
    error IllegalAnswerInWindow(uint256 step);

    /// @notice Whether `answer` is legal from `state`, and if so the state that it leads to.
    function checkAnswer(uint256 taskId, uint256 step, bytes32 state, bytes32 answer)
        external
        view
        returns (bool legal, bytes32 nextState);

    /// @notice Checks every answer in a window, each from the state that the shared answers before it lead to.
    /// @return state The state after the last shared answer.
    /// @return illegal The numbers of the last step's illegal rivals.
    function checkWindow(Window calldata window) external view returns (bytes32 state, BitSet illegal);
}
