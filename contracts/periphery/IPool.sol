// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

import {IMicroTaskManager} from "../interfaces/IMicroTaskManager.sol";
import {Rule, Terms} from "../interfaces/Types.sol";
import {IRules} from "../rules/IRules.sol";
import {IPayers} from "./IPayers.sol";
import {IStaking} from "./IStaking.sol";

/// @title Stands as a task's sponsor and draws its seats by stake, so that whoever pays cannot choose them
/// @notice It has no owner, and nothing in it can be changed.
///
///     post ─▶ two blocks ─▶ tend: draws the seats ─▶ the task runs ─▶ it ends ─▶ tend: frees the stakes,
///                             │                        ▲    │                          credits the refund
///                             │       tend: draws more ┴────┤ a seat is lost, given up, or summoned in vain
///                             ▼                             ▼
///               the seed has expired, or there are no more stakers or replacements: tend cancels the task
///
/// `post` freezes the stakes, and the hash of the next block seeds the task once and for all. Together they put all
/// stakers in an order: the first take the seats, and the next replace them. Nothing that anyone does afterwards moves
/// a staker forward past another, or lets the task reach further down the order, so to see more costs another fee.
interface IPool is IStaking, IPayers {
    /// @notice Why the pool cancelled a task.
    enum Shortage {
        None,
        // Nobody called `tend` in the 256 blocks for which the EVM keeps a block's hash.
        Seed,
        Stakers,
        Replacements
    }

    struct Posting {
        address payer;
        // The block whose hash seeds the draws.
        uint48 seedBlock;
        uint8 seats;
        // How many stakers have been given a seat.
        uint8 seated;
        // The pool allows the code of the task's rules, so a red flag costs stake.
        bool slashes;
        Shortage shortage;
        // The task has ended, its stakes are free, and its refund is credited.
        bool finished;
        // Zero until the first draw.
        bytes32 seed;
        // How many there have been, so that a reader can tell that it has all their logs.
        uint256 summonses;
    }

    /// @notice One staker whose name has come up for a task.
    struct Draw {
        address voter;
        // The seat binds the voter's stake, until `tend` finds that it is gone.
        bool held;
        // The voter has not answered its latest summons.
        bool summoned;
        uint40 summonedAt;
    }

    /// @param stake All the stake that the task draws from.
    /// @param spec The block whose SHA-256 digest is `Terms.spec`, or empty if the relay serves it.
    event Posted(
        uint256 indexed taskId,
        address indexed payer,
        uint256 seats,
        uint256 fee,
        uint256 seedBlock,
        uint256 stake,
        bool slashes,
        bytes spec
    );
    /// @param url Where the seats connect. It is a stranger's text, which the pool does not check.
    event RelayAnnounced(uint256 indexed taskId, address relay, string url);
    event Seeded(uint256 indexed taskId, bytes32 seed);
    event Drawn(uint256 indexed taskId, address indexed voter);
    /// @notice The voter's name came up, but it no longer has the stake in the draws that it had at `post`. That uses a
    /// replacement, or whoever could drive stakers out of the draws would get down the order to its own.
    event PassedOver(uint256 indexed taskId, address indexed voter);
    event Summoned(uint256 indexed taskId, address indexed voter, uint256 deadline);
    event Attended(uint256 indexed taskId, address indexed voter);
    /// @notice The task no longer binds the voter's stake.
    event Released(uint256 indexed taskId, address indexed voter);
    event Slashed(uint256 indexed taskId, address indexed voter, uint256 amount);
    event Abandoned(uint256 indexed taskId, Shortage shortage);
    event Finished(uint256 indexed taskId, uint256 refund);

    error NotPooled(uint256 taskId);
    error WrongToken(IERC20 token);
    error PayTooLow(uint256 pay, uint256 leastPay);
    error TooFewStakers(uint256 stakers, uint256 seats);
    error WrongSpec();
    error NothingDue(uint256 taskId);
    error NotDrawn(address voter);
    /// @notice That summons is unanswered, or less than two minutes old.
    error SummonedLately(uint256 summonedAt);

    /// @notice Creates a task with `terms.minSeats` seats, which takes votes only while all of them are filled. It
    /// takes the bounty and `seatFee` for each seat from the caller, who becomes the payer. The fee is burned.
    /// @dev A vote must earn `leastPay` when all seats agree: a step's share, less the relay's part, divided by the
    /// seats and by the rounds that they need to reach the lead.
    /// @param relay The only account that may submit windows, or the zero address for direct votes.
    /// @param spec Optional. A payer without a relay publishes the task's spec here.
    function post(Terms calldata terms, Rule calldata rule, address relay, string calldata url, bytes calldata spec)
        external
        returns (uint256 taskId);

    /// @notice Lets anyone do all that is due. It unseats those who ignored a summons, slashes the red-flagged, frees
    /// the stakes of lost seats, and draws for empty ones. It cancels a task that it cannot fill, closes one that can
    /// be closed, and credits the payer with the refund, to `claim`.
    /// @dev It reverts with `NothingDue` otherwise, so a static call tells whether to send it.
    function tend(uint256 taskId) external;

    /// @notice Lets the payer, the relay or another seat ask a seat to show that it is there. Unless it calls `attend`
    /// within a minute, `tend` replaces it. It loses no stake, but if it has not attended anywhere since, it is away.
    /// @dev The answer goes to the chain, so no relay can suppress it. A seat is summoned once in two minutes at most.
    function summon(uint256 taskId, address voter) external;

    /// @notice Answers the caller's summonses on these tasks, and skips those that have none. With any list, it shows
    /// that the caller is alive. To decline a seat, call the manager's `leaveSeat`.
    function attend(uint256[] calldata taskIds) external;

    /// @notice Lets the payer name a relay and its URL, or the relay a new URL. That alone makes no vote stale.
    function setRelay(uint256 taskId, address relay, string calldata url) external;

    /// @notice Lets the payer call the manager's function of this name.
    function resolve(uint256 taskId, uint256 step, bytes calldata answer) external;

    /// @notice Lets the payer call the manager's function of this name.
    function reopen(uint256 taskId, uint256 step) external;

    /// @notice Lets the payer call the manager's function of this name. A cancelled task gets no more draws.
    function cancel(uint256 taskId) external;

    /// @notice Lets the payer end a pause, where a sponsor could.
    function resume(uint256 taskId) external;

    /// @dev Reverts unless the pool posted the task.
    function postingOf(uint256 taskId) external view returns (Posting memory);

    /// @notice All whose names have come up, in order.
    function drawsOf(uint256 taskId) external view returns (Draw[] memory);

    /// @notice Whom the first draw would seat now, so that they can see that it is worth their gas. Empty if it has been
    /// made, has no seed yet or any more, or would fall short.
    function foresee(uint256 taskId) external view returns (address[] memory voters);

    /// @return used How many seats have been replaced, and stakers passed over.
    /// @return most How many there may be: two, and one more for every two seats.
    function replacementsOf(uint256 taskId) external view returns (uint256 used, uint256 most);

    /// @notice A red flag costs stake only under rules that have the code of one of these.
    function allowedRules() external view returns (IRules[] memory);

    function seatFee() external view returns (uint256);

    function leastPay() external view returns (uint256);

    function manager() external view returns (IMicroTaskManager);

    /// @notice The block of the deployment, before which there are no logs to read.
    function deployedBlock() external view returns (uint256);
}
