// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

/// @title People's answers to decided steps, and the samples that measure a job's accuracy
/// @notice Both stand beside the votes, and change nothing in a task. It serves the tasks of one manager and of its
/// predecessors, ended or not. It has no owner and holds no money. Where a sponsor names a payer, as the pool does,
/// the payer may act as the sponsor.
/// @dev It takes calls only while the manager lists it as "rulings", so the manager's logs lead to all that it holds.
interface IRulings {
    struct Ruling {
        uint256 taskId;
        uint256 step;
        bytes answer;
    }

    /// @notice What a task's logs must add up to.
    struct Logged {
        uint128 rulings;
        uint128 samples;
        // Each log turns it into keccak256(hash, entry). A ruling's entry is keccak256(abi.encode(step, answer)), and
        // a sample's is keccak256(abi.encode(block.number, the arguments of `SampleAnnounced`)).
        bytes32 hash;
    }

    event Ruled(uint256 indexed taskId, uint256 step, bytes answer);
    /// @param roots Each task's Merkle root at this moment.
    event SampleAnnounced(
        uint256 indexed number, uint256[] taskIds, bytes32[] roots, bytes32 population, uint256 rows, uint256 size
    );
    /// @notice One for each task of a sample, so that a task's logs lead to every sample that named it.
    event TaskSampled(uint256 indexed taskId, uint256 number);

    error NotListed();
    error StepNotReached(uint256 taskId, uint256 step);
    /// @notice There are no tasks, they are not in ascending order, or the size is not from 1 to `rows`.
    error BadSample();

    /// @notice Lets a sponsor answer steps that its tasks have moved past. A later ruling on a step replaces the earlier.
    /// @dev An answer must be one that a vote could carry. It is not checked against the task's rules.
    function rule(Ruling[] calldata rulings) external;

    /// @notice Lets the sponsor of all these tasks fix a sample before it can know the draw, which the hash of the next
    /// block seeds.
    /// @param population The digest of the CID of the document that lists the `rows` entries to draw from.
    /// @param size How many of them are drawn.
    function announce(uint256[] calldata taskIds, bytes32 population, uint256 rows, uint256 size) external;

    function loggedOf(uint256 taskId) external view returns (Logged memory);

    /// @notice The highest sample number so far.
    function sampleCount() external view returns (uint256);

    /// @notice The block of the deployment, before which there are no logs to read.
    function deployedBlock() external view returns (uint256);

    function manager() external view returns (address);
}
