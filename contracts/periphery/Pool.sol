// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {IANSState} from "../interfaces/IANSState.sol";
import {ILifecycle} from "../interfaces/ILifecycle.sol";
import {IMicroTaskManager} from "../interfaces/IMicroTaskManager.sol";
import {IReflexArc} from "../interfaces/IReflexArc.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";
import {ONE, Rule, Status, Task, Terms} from "../interfaces/Types.sol";
import {IRules} from "../rules/IRules.sol";
import {IPool} from "./IPool.sol";
import {Snapshot, Span, StakeTree} from "./libraries/StakeTree.sol";
import {Urn, Urns} from "./libraries/Urns.sol";
import {Staking} from "./Staking.sol";

contract Pool is IPool, Staking {
    using SafeERC20 for IERC20;
    using StakeTree for StakeTree.Tree;
    using Urns for Urn;

    struct Settings {
        IERC20 token;
        uint128 minStake;
        uint32 leaveDelay;
        uint128 seatFee;
        uint128 leastPay;
        IRules[] allowedRules;
    }

    struct Pooled {
        Posting posting;
        Snapshot stakes;
        Draw[] draws;
    }

    uint256 public constant SUMMONS_TIME = 1 minutes;
    uint256 public constant SUMMONS_GAP = 2 minutes;

    IMicroTaskManager private immutable MANAGER;
    IANSState private immutable ANS;
    IReflexArc private immutable REFLEX;
    uint256 private immutable SEAT_FEE;
    uint256 private immutable LEAST_PAY;

    uint256 public deployedBlock = block.number;
    IRules[] private _allowedRules;
    mapping(bytes32 codeHash => bool) private _isAllowed;
    mapping(uint256 taskId => Pooled) private _tasks;
    mapping(address voter => uint256) private _attendedAt;

    constructor(IMicroTaskManager taskManager, Settings memory settings)
        Staking(settings.token, settings.minStake, settings.leaveDelay)
    {
        Parts memory parts = taskManager.parts();
        (MANAGER, ANS, REFLEX) = (taskManager, IANSState(parts.ans), IReflexArc(parts.reflex));
        (SEAT_FEE, LEAST_PAY) = (settings.seatFee, settings.leastPay);
        _allowedRules = settings.allowedRules;
        for (uint256 i = 0; i < settings.allowedRules.length; ++i) {
            _isAllowed[address(settings.allowedRules[i]).codehash] = true;
        }
    }

    function post(Terms calldata terms, Rule calldata rule, address relay, string calldata url, bytes calldata spec)
        external
        returns (uint256 taskId)
    {
        if (address(terms.token) != address(TOKEN)) revert WrongToken(terms.token);
        if (spec.length != 0 && sha256(spec) != terms.spec) revert WrongSpec();
        uint256 fee = SEAT_FEE * terms.minSeats;
        _deposit(TOKEN, terms.bounty + fee);
        burned += fee;
        taskId = _create(terms, rule, relay);

        Pooled storage task = _tasks[taskId];
        Posting storage posting = task.posting;
        (posting.payer, posting.seedBlock, posting.seats) = (msg.sender, uint48(block.number + 1), terms.minSeats);
        posting.slashes = _isAllowed[address(terms.rules).codehash];
        task.stakes = _tree.freeze();
        emit Posted(taskId, msg.sender, posting.seats, fee, posting.seedBlock, task.stakes.total, posting.slashes, spec);
        emit RelayAnnounced(taskId, relay, url);
    }

    function tend(uint256 taskId) external nonReentrant {
        Pooled storage task = _pooled(taskId);
        if (task.posting.finished) revert NothingDue(taskId);
        // Once a task is being wound up its roster is left alone, so that the last windows can land.
        bool running = MANAGER.phaseOf(taskId) > ILifecycle.Phase.ShutDown && MANAGER.graceEndsAt(taskId) == 0;

        bool acted = running && _evictAbsent(taskId, task);
        if (_release(taskId, task, MANAGER.votersOf(taskId))) acted = true;
        if (running && _fill(taskId, task)) acted = true;
        if (_finish(taskId, task)) acted = true;
        if (!acted) revert NothingDue(taskId);
    }

    function summon(uint256 taskId, address voter) external {
        Pooled storage task = _pooled(taskId);
        bool entitled = msg.sender == task.posting.payer || msg.sender == MANAGER.relayOf(taskId);
        if (!entitled && !_has(MANAGER.votersOf(taskId), msg.sender)) revert Unauthorized(msg.sender);
        uint256 place = _placeOf(task.draws, voter);
        if (place == task.draws.length || !task.draws[place].held) revert NotDrawn(voter);
        Draw storage draw = task.draws[place];
        if (draw.summoned || block.timestamp < draw.summonedAt + SUMMONS_GAP) revert SummonedLately(draw.summonedAt);
        (draw.summoned, draw.summonedAt) = (true, uint40(block.timestamp));
        ++task.posting.summonses;
        emit Summoned(taskId, voter, block.timestamp + SUMMONS_TIME);
    }

    function attend(uint256[] calldata taskIds) external {
        _attendedAt[msg.sender] = block.timestamp;
        for (uint256 i = 0; i < taskIds.length; ++i) {
            Draw[] storage draws = _tasks[taskIds[i]].draws;
            uint256 place = _placeOf(draws, msg.sender);
            if (place == draws.length || !draws[place].summoned) continue;
            draws[place].summoned = false;
            emit Attended(taskIds[i], msg.sender);
        }
    }

    function setRelay(uint256 taskId, address relay, string calldata url) external {
        bool isSame = relay == MANAGER.relayOf(taskId);
        if (msg.sender != _pooled(taskId).posting.payer && !(isSame && msg.sender == relay)) {
            revert Unauthorized(msg.sender);
        }
        emit RelayAnnounced(taskId, relay, url);
        if (!isSame) MANAGER.setRelay(taskId, relay);
    }

    function resolve(uint256 taskId, uint256 step, bytes calldata answer) external {
        _requirePayer(taskId);
        MANAGER.resolve(taskId, step, answer);
    }

    function reopen(uint256 taskId, uint256 step) external {
        _requirePayer(taskId);
        MANAGER.reopen(taskId, step);
    }

    function cancel(uint256 taskId) external {
        _requirePayer(taskId);
        MANAGER.cancel(taskId);
    }

    function resume(uint256 taskId) external {
        _requirePayer(taskId);
        ANS.resume(taskId);
    }

    function payerOf(uint256 taskId) external view returns (address) {
        return _tasks[taskId].posting.payer;
    }

    function postingOf(uint256 taskId) external view returns (Posting memory) {
        return _pooled(taskId).posting;
    }

    function drawsOf(uint256 taskId) external view returns (Draw[] memory) {
        return _pooled(taskId).draws;
    }

    function foresee(uint256 taskId) external view returns (address[] memory voters) {
        Pooled storage task = _pooled(taskId);
        bytes32 seed = _firstSeed(taskId, task.posting.seedBlock);
        if (seed != 0 && task.posting.seed == 0) (, voters,) = _nextNames(task, seed, task.posting.seats);
    }

    function replacementsOf(uint256 taskId) external view returns (uint256 used, uint256 most) {
        Pooled storage task = _pooled(taskId);
        return (Math.zeroFloorSub(task.draws.length, task.posting.seats), _maxReplacements(task.posting.seats));
    }

    function allowedRules() external view returns (IRules[] memory) {
        return _allowedRules;
    }

    function seatFee() external view returns (uint256) {
        return SEAT_FEE;
    }

    function leastPay() external view returns (uint256) {
        return LEAST_PAY;
    }

    function manager() external view returns (IMicroTaskManager) {
        return MANAGER;
    }

    function _create(Terms calldata terms, Rule calldata rule, address relay)
        private
        nonReentrant
        returns (uint256 id)
    {
        TOKEN.forceApprove(address(MANAGER), terms.bounty);
        id = MANAGER.createTask(terms, rule, relay, new address[](0));

        // The manager has checked the terms, so nothing here divides by zero.
        uint256 seats = terms.minSeats;
        uint256 seatsShare = uint256(terms.bounty / terms.steps) * (ONE - terms.relayShare) / ONE;
        uint256 pay = seatsShare / (seats * Math.divUp(rule.lead, seats * ONE));
        if (pay < LEAST_PAY) revert PayTooLow(pay, LEAST_PAY);
        if (_stakersInDraws < seats) revert TooFewStakers(_stakersInDraws, seats);
    }

    function _evictAbsent(uint256 taskId, Pooled storage task) private returns (bool acted) {
        for (uint256 i = 0; i < task.draws.length; ++i) {
            Draw memory draw = task.draws[i];
            if (!draw.summoned || block.timestamp < draw.summonedAt + SUMMONS_TIME) continue;
            // It may have left since, or fallen with a seat that was evicted just now.
            if (!_has(MANAGER.votersOf(taskId), draw.voter)) continue;
            // Summonses from many tasks at once must not be a way to take live nodes out of the draws.
            if (_attendedAt[draw.voter] < draw.summonedAt) _setAway(draw.voter, _stakers[draw.voter], true);
            MANAGER.evict(taskId, draw.voter);
            acted = true;
        }
    }

    /// @dev Frees the stakes of all but `seated`. Only a seated voter can be red-flagged, and only this frees a stake,
    /// so no red flag escapes it.
    function _release(uint256 taskId, Pooled storage task, address[] memory seated) private returns (bool acted) {
        for (uint256 i = 0; i < task.draws.length; ++i) {
            Draw storage draw = task.draws[i];
            address voter = draw.voter;
            if (!draw.held || _has(seated, voter)) continue;
            (draw.held, draw.summoned) = (false, false);
            --_stakers[voter].seats;
            if (task.posting.slashes && REFLEX.redFlagsOf(taskId, voter) != 0) {
                emit Slashed(taskId, voter, _slash(voter));
            }
            emit Released(taskId, voter);
            acted = true;
        }
    }

    /// @dev Fills every empty seat, or none, and then cancels the task.
    function _fill(uint256 taskId, Pooled storage task) private returns (bool acted) {
        uint256 empty = task.posting.seats;
        for (uint256 i = 0; i < task.draws.length; ++i) {
            if (task.draws[i].held) --empty;
        }
        if (empty == 0 || block.number <= task.posting.seedBlock) return false;

        Shortage shortage = _draw(taskId, task, empty);
        if (shortage != Shortage.None) {
            task.posting.shortage = shortage;
            emit Abandoned(taskId, shortage);
            MANAGER.cancel(taskId);
        }
        return true;
    }

    function _draw(uint256 taskId, Pooled storage task, uint256 empty) private returns (Shortage) {
        Posting storage posting = task.posting;
        if (posting.seed == 0) {
            posting.seed = _firstSeed(taskId, posting.seedBlock);
            // There is no second seed: whoever had seen the first could then choose between them for one fee.
            if (posting.seed == 0) return Shortage.Seed;
            emit Seeded(taskId, posting.seed);
        }
        (Shortage shortage, address[] memory voters, address[] memory names) = _nextNames(task, posting.seed, empty);
        if (shortage != Shortage.None) return shortage;

        for (uint256 i = 0; i < names.length && names[i] != address(0); ++i) {
            bool held = _has(voters, names[i]);
            task.draws.push(Draw(names[i], held, false, 0));
            if (held) {
                ++_stakers[names[i]].seats;
                emit Drawn(taskId, names[i]);
            } else {
                emit PassedOver(taskId, names[i]);
            }
        }
        posting.seated += uint8(empty);
        MANAGER.admit(taskId, voters);
        return Shortage.None;
    }

    /// @dev Closes the task if the manager would, and if it has ended, settles the pool's side of it.
    function _finish(uint256 taskId, Pooled storage task) private returns (bool acted) {
        Task memory stored = MANAGER.getTask(taskId);
        if (stored.progress.status <= Status.Split) {
            bool graceOver =
                stored.closesAt != 0 && (!stored.progress.staffed || block.timestamp >= MANAGER.graceEndsAt(taskId));
            if (!graceOver && MANAGER.phaseOf(taskId) != ILifecycle.Phase.ShutDown) return false;
            MANAGER.close(taskId);
            stored = MANAGER.getTask(taskId);
        }
        task.posting.finished = true;
        _release(taskId, task, new address[](0));
        _credit(TOKEN, task.posting.payer, stored.refunded);
        emit Finished(taskId, stored.refunded);
        // The manager keeps one account for all the pool's refunds, so an earlier claim may have brought this one.
        if (MANAGER.claimable(TOKEN, address(this)) != 0) MANAGER.claim(TOKEN, address(this));
        return true;
    }

    /// @return shortage Which ran out first, if the stakers or the replacements did.
    /// @return voters The next `wanted` in the task's order that can be seated, or none if there is a shortage.
    /// @return names Those and the ones passed over, in order, and then zeros.
    function _nextNames(Pooled storage task, bytes32 seed, uint256 wanted)
        private
        view
        returns (Shortage shortage, address[] memory voters, address[] memory names)
    {
        Snapshot memory stakes = task.stakes;
        Urn memory urn = Urns.create(stakes.total, task.posting.seats + _maxReplacements(task.posting.seats));
        for (uint256 i = 0; i < task.draws.length; ++i) {
            urn.take(_tree.spanOf(stakes, _stakers[task.draws[i].voter].number));
        }

        (voters, names) = (new address[](wanted), new address[](urn.taken.length - urn.count));
        uint256 found = 0;
        for (uint256 i = 0; found < wanted; ++i) {
            if (urn.weight == 0 || i == names.length) {
                return (urn.weight == 0 ? Shortage.Stakers : Shortage.Replacements, new address[](0), names);
            }
            (uint256 number, Span memory span) = _tree.leafAt(stakes, urn.nextPoint(seed));
            urn.take(span);
            names[i] = _voterAt[number];
            // A place in the order is good only while the stake that won it is still at risk.
            if (_weightOf(_stakers[names[i]]) >= span.weight) voters[found++] = names[i];
        }
    }

    /// @dev Zero except in the 256 blocks after `seedBlock`.
    function _firstSeed(uint256 taskId, uint256 seedBlock) private view returns (bytes32) {
        bytes32 hash = blockhash(seedBlock);
        return hash == 0 ? hash : keccak256(abi.encode(hash, this, taskId));
    }

    /// @return place The length of `draws` if the voter is not among them.
    function _placeOf(Draw[] storage draws, address voter) private view returns (uint256 place) {
        while (place < draws.length && draws[place].voter != voter) ++place;
    }

    function _requirePayer(uint256 taskId) private view {
        if (msg.sender != _pooled(taskId).posting.payer) revert Unauthorized(msg.sender);
    }

    function _pooled(uint256 taskId) private view returns (Pooled storage task) {
        task = _tasks[taskId];
        if (task.posting.payer == address(0)) revert NotPooled(taskId);
    }

    function _maxReplacements(uint256 seats) private pure returns (uint256) {
        return 2 + seats / 2;
    }

    function _has(address[] memory voters, address voter) private pure returns (bool) {
        for (uint256 seat = 0; seat < voters.length; ++seat) {
            if (voters[seat] == voter) return true;
        }
        return false;
    }
}
