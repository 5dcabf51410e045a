// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {Records} from "../maker/libraries/Records.sol";
import {IRules} from "./IRules.sol";

/// @title Rules that are given one step at a time
/// @dev Unchecked sums are of step numbers, which take 64 bits, and of offsets into calldata.
abstract contract StepRules is IRules {
    /// @inheritdoc IRules
    function next(bytes32 params, uint256 step, bytes32 state, bytes32 answer)
        external
        view
        returns (bool legal, bytes32 nextState)
    {
        return _next(params, step, state, answer);
    }

    /// @inheritdoc IRules
    function play(
        bytes32 params,
        uint256 firstStep,
        bytes32 state,
        uint256 width,
        bytes calldata steps,
        bytes calldata rivals
    ) external view returns (uint256 played, bytes32 endState, uint256 illegal) {
        Walk memory walk;
        (walk.params, walk.firstStep) = (params, firstStep);
        (walk.size, walk.mask) = Records.shape(width);
        (walk.steps,) = Records.bounds(steps);
        (walk.rival, walk.rivalsEnd) = Records.bounds(rivals);
        return _play(walk, steps.length / walk.size, state);
    }

    function _next(bytes32 params, uint256 step, bytes32 state, bytes32 answer)
        internal
        view
        virtual
        returns (bool legal, bytes32 nextState);

    function _play(Walk memory walk, uint256 steps, bytes32 state) private view returns (uint256, bytes32, uint256) {
        (uint256 size, bytes32 mask) = (walk.size, walk.mask);
        (uint256 record, uint256 rival) = (walk.steps, walk.rival);
        uint256 illegal = 0;
        uint256 step = 0;
        unchecked {
            // An illegal answer makes its step the last.
            for (; step < steps; ++step) {
                for (uint256 bit = 2; Records.numberAt(rival) == step; bit <<= 1) {
                    if (rival == walk.rivalsEnd) break;
                    (bool legal,) = _next(walk.params, walk.firstStep + step, state, Records.answerAt(rival, mask));
                    if (!legal) (illegal, steps) = (illegal | bit, 0);
                    rival += size;
                }
                bytes32 answer = Records.answerAt(record, mask);
                if (answer != 0) {
                    bool legal;
                    (legal, state) = _next(walk.params, walk.firstStep + step, state, answer);
                    if (!legal) (illegal, steps) = (illegal | 1, 0);
                }
                record += size;
            }
        }
        return (step, state, illegal);
    }
}

/// @dev A window's lists.
struct Walk {
    bytes32 params;
    uint256 firstStep;
    uint256 size;
    bytes32 mask;
    uint256 steps;
    uint256 rival;
    uint256 rivalsEnd;
}
