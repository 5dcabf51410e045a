// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title What is legal in a kind of task, and what finishes it
/// @notice Rules never know the right answer. `params` is the word that the sponsor gave when it created the
/// task. Inherit `StepRules` to get `next` and `play` from one function.
interface IRules {
    /// @notice The state before step 0. Reverts if `params` describes no task.
    function start(bytes32 params) external view returns (bytes32 state);

    /// @notice Whether `answer` is legal at `step` from `state`, and if so the state that it leads to.
    function next(bytes32 params, uint256 step, bytes32 state, bytes32 answer)
        external
        view
        returns (bool legal, bytes32 nextState);

    /// @notice `next` for all the answers of a window, up to the first step that has an illegal one.
    /// @param steps The shared answers, and `rivals` the others, packed as in a `Window`. A shared answer of
    /// zero leaves the state as it is.
    /// @return played How many steps were checked.
    /// @return endState The state after their shared answers.
    /// @return illegal The illegal answers of the last of them: bit 0 is the shared one, bit i its i-th rival.
    function play(
        bytes32 params,
        uint256 firstStep,
        bytes32 state,
        uint256 width,
        bytes calldata steps,
        bytes calldata rivals
    ) external view returns (uint256 played, bytes32 endState, uint256 illegal);

    /// @notice Whether the task is complete. It is asked after each settlement.
    function isGoal(bytes32 params, uint256 stepsDone, bytes32 state) external view returns (bool);
}
