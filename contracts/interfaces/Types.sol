// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

import {IRules} from "../rules/IRules.sol";

uint256 constant MAX_SEATS = 32;
uint256 constant MAX_ROUNDS = 1000;
uint256 constant MAX_WINDOW = 1024;

/// @dev The unit of `lead`, `k` and shares, which are decimals with four places.
uint256 constant ONE = 10_000;

/// @dev The unit of `Outcome.parts`. It is the square of the least number that 1 to 32 all divide, so one turn's part of
/// a step is exact for up to 32 seats and 32 rounds.
uint256 constant WHOLE_STEP = 144_403_552_893_600 ** 2;

/// @notice How far a task has got. `ILifecycle` shows how one status leads to another.
enum Status {
    Unknown,
    Open,
    Split,
    Completed,
    Failed,
    Cancelled,
    Shutdown
}

/// @notice What the sponsor fixes for the life of a task.
struct Terms {
    IERC20 token;
    uint64 steps;
    // The relay's share of the pay for its windows.
    uint16 relayShare;
    uint128 bounty;
    // The seconds without progress after which the task counts as stalled.
    uint32 stallTime;
    // For the tone oracle: the planned error rate in millionths, and the share of independent steps that may be
    // left undecided.
    uint32 errorRate;
    uint16 maxUndecided;
    IRules rules;
    bytes32 params;
    // The digest of the CID of all that a node needs in order to answer.
    bytes32 spec;
    // With fewer seats filled the task waits, so that the first voter admitted, or the last left, cannot decide it.
    uint8 minSeats;
    // A seat may switch the task to direct votes, which are public and cost the seats gas, if the relay falls silent.
    bool seatsMayGoDirect;
    // The questions are not known yet: each window names its own, and `steps` is a budget. Such a task is independent
    // and always relayed, and only a window marked `last` completes it.
    bool openEnded;
    // Every seat weighs the same, whatever its reputation. So no earlier vote, or lack of one, can tip a later step.
    bool equalWeights;
}

/// @notice How a task's steps are decided.
struct Rule {
    uint32 lead;
    uint32 k;
    uint16 maxRounds;
    // A split step is left undecided and the task goes on, rather than waiting for a person.
    bool independent;
}

/// @notice Where a task stands, with a copy of its `Rule`: all that a vote is checked against, in one slot.
struct Progress {
    Status status;
    bool direct;
    uint64 step;
    // Advances when the roster or the relay changes, or a step is reopened. That makes older votes stale.
    uint32 epoch;
    // Advances when a step is reopened. That lets the seats answer it afresh.
    uint16 attempt;
    uint32 lead;
    uint32 k;
    uint16 maxRounds;
    bool independent;
    // At least `Terms.minSeats` seats are filled.
    bool staffed;
    bool openEnded;
}

struct Task {
    Progress progress;
    bytes32 state;
    // keccak256(abi.encode(sponsor, terms, rule)). Votes and ballots name it, so that none counts under other terms,
    // even if a reorg gives the task's number to another.
    bytes32 termsHash;
    uint128 unspent;
    // When the task last moved: it was created, became staffed, settled, was reopened or had its relay set.
    uint40 movedAt;
    // When a cancelled task's grace period ends if nothing pauses it; zero unless it is cancelled.
    uint40 closesAt;
    uint48 settlements;
    address sponsor;
    uint64 createdBlock;
    address relay;
    // How long the task had been paused, in all, when it was cancelled.
    uint40 pausedBeforeCancel;
    uint128 refunded;
    Terms terms;
}

/// @notice One turn, sent by the seat itself.
struct Vote {
    uint256 taskId;
    uint32 epoch;
    uint64 step;
    bytes32 state;
    uint16 round;
    // Empty to abstain.
    bytes answer;
    bytes32 nextState;
    bytes32 proof;
    bytes32 termsHash;
}

/// @notice Every turn of a run of consecutive steps. A signer's turn is a vote for the step's shared answer
/// unless `dissents` says otherwise, so an agreeing vote costs nothing.
struct Window {
    uint256 taskId;
    uint32 epoch;
    uint16 attempt;
    uint64 firstStep;
    bytes32 state;
    // The bytes given to each answer in `steps` and `rivals`. See `Records`.
    uint8 width;
    // One (rounds, shared answer) per step. A step that confirms nothing has the zero answer: an abstention.
    bytes steps;
    // One (step, answer) per other answer that was given, in ascending order.
    bytes rivals;
    // One (step, round, seat, choice) per turn that differs from the shared answer, in ascending order.
    bytes dissents;
    bytes32 termsHash;
    // On an open-ended task, each step's question: the 32-byte digest of its CID. Otherwise empty.
    bytes questions;
    // This window completes an open-ended task. Only such a window may have no steps.
    bool last;
}

/// @notice A seat's signature that a window records its turns truly.
struct Ballot {
    uint8 seat;
    // The digest of the CID of the seat's evidence.
    bytes32 proof;
    bytes signature;
}

/// @notice What a tally found.
struct Outcome {
    // Steps that are done with: those confirmed, and those left undecided.
    uint256 decided;
    uint256 confirmed;
    // The step after those is split, and waits for a person.
    bool split;
    // No more steps are to come.
    bool last;
    // Each seat's valid votes for and against the confirmed answers.
    uint256[] right;
    uint256[] wrong;
    // The parts of undecided steps that each seat has earned, in units of `WHOLE_STEP`.
    uint256[] parts;
}

/// @notice Who decided a step, if anyone did.
enum Decision {
    Undecided,
    Voted,
    Resolved
}
