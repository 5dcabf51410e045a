// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

/// @notice What a seat did in one turn, in a byte: the number of one of the step's answers, from 1, or one of these.
type Choice is uint256;

/// @dev In a window, a vote for the shared answer. Among direct votes, a turn that has not been taken.
Choice constant NO_CHOICE = Choice.wrap(0);
Choice constant ABSTAINED = Choice.wrap(254);
Choice constant ABSENT = Choice.wrap(255);
uint256 constant MAX_ANSWERS = 253;

/// @notice The choices of one round: a byte for each seat, from the low end.
type Round is uint256;

using {_same as ==, _differ as !=} for Choice global;
using Choices for Choice global;
using Choices for Round global;

library Choices {
    function number(Choice self) internal pure returns (uint256) {
        return Choice.unwrap(self);
    }

    /// @notice Whether it is a vote for one of the answers 1 to `answers`.
    function isAmong(Choice self, uint256 answers) internal pure returns (bool) {
        return self != NO_CHOICE && Choice.unwrap(self) <= answers;
    }

    function choiceOf(Round self, uint256 seat) internal pure returns (Choice) {
        return Choice.wrap((Round.unwrap(self) >> (seat << 3)) & 0xFF);
    }
}

function _same(Choice a, Choice b) pure returns (bool) {
    return Choice.unwrap(a) == Choice.unwrap(b);
}

function _differ(Choice a, Choice b) pure returns (bool) {
    return Choice.unwrap(a) != Choice.unwrap(b);
}
