"""A node's record of every reply on the steps that are not settled yet.

It is what lets a node answer each turn once, whenever it crashes. Replies are appended to segment files, and a
segment is deleted when all its steps have settled. A segment is a line that names its format, then batches of
MessagePack records. Each batch has a checksum: a power cut can leave zeros in the middle of an answer, and a
node that signed those would be red-flagged.
"""

import os
import re
import struct
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from zlib import crc32

import msgpack
from filelock import FileLock, Timeout

from vagusmaker.errors import BadInput, VagusError, require_format
from vagusmaker.evidence.bundles import Sample
from vagusmaker.kinds.base import Discard, Question
from vagusmaker.protocol.questions import QuestionSet

FORMAT = 1
SEGMENT_BYTES = 4 << 20
# The most records that `flush_if_due` lets wait.
HELD_RECORDS = 64

_HEADING = b"VagusMaker journal "
# A batch's length and checksum.
_BATCH = struct.Struct(">II")

# Step, state and attempt. On an open-ended task: the step that a question was first put in, its digest and attempt.
Key = tuple[int, bytes, int]


@dataclass(slots=True)
class Entry:
    """What a node's model said to one question."""

    samples: list[Sample]
    # The answer for each finished round; empty for an abstention.
    answers: dict[int, bytes]
    # The rounds that this process answered before the deadline.
    timely: Sequence[int] = ()
    # The last round that this process has sent an answer for.
    sent: int = 0
    # The server's words and the discard reason, if it has refused the prompt.
    refusal: tuple[str, str] | None = None

    def add(self, sample: Sample, answer: bytes | None) -> None:
        self.samples.append(sample)
        if answer is not None:
            self.answers[sample[1]] = answer
            if not answer and sample[3] in Discard.REFUSALS and not self.refusal:
                self.refusal = (sample[2], sample[3])

    def tries(self, round_number: int) -> int:
        """How many replies an open turn has had."""
        if len(self.samples) == len(self.answers):  # no reply was discarded
            return 0
        return sum(sample[1] == round_number for sample in self.samples)


class Journal:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self.folder = folder
        self._lock = FileLock(folder / "lock", timeout=0, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise BadInput(f"another node is using the journal in {folder}; stop that node first") from None
        self.entries: dict[Key, Entry] = {}
        # The answers in all the entries.
        self.turns = 0
        # None unless the task is open-ended.
        self.settled_questions: QuestionSet | None = None
        self._first_steps: dict[bytes, int] = {}
        # The records since the last flush, and the bytes that a full disk did not accept.
        self._batch: list[tuple[Key, Sample, bytes | None]] = []
        self._unwritten = b""
        self._pack = msgpack.Packer(unicode_errors="replace").pack
        self._file: FileIO | None = None
        self._closing = threading.Lock()
        self._settled = 0
        # The last step in the open segment, and in each of the others by its number.
        self._last_step = -1
        self._last_steps: dict[int, int] = {}
        try:
            numbers = (int(path.stem) for path in folder.glob("*.segment") if path.stem.isdecimal())
            for number in sorted(numbers):
                self._last_steps[number] = self._load(self._path(number))
        except BaseException:
            self._lock.release()
            raise
        # Never append to an old segment, since a crash may have left its end incomplete.
        self._number = max(self._last_steps, default=0) + 1

    def key_of(self, question: Question, attempt: int) -> Key:
        if question.digest:
            return self._first_steps.get(question.digest, question.step), question.digest, attempt
        return question.step, question.state, attempt

    def make_open_ended(self) -> None:
        """From now on, an entry belongs to its question and settles with it, in whatever step that is."""
        self.settled_questions = QuestionSet()
        self._note_first_steps()

    def add(self, key: Key, entry: Entry) -> None:
        self.entries[key] = entry
        if self.settled_questions is not None:
            self._first_steps[key[1]] = key[0]

    def unsettled(self, step: int) -> dict[Key, Entry]:
        """The entries that have not settled, now that the chain is at `step`."""
        if (questions := self.settled_questions) is None:
            return {key: entry for key, entry in self.entries.items() if key[0] >= step}
        return {key: entry for key, entry in self.entries.items() if key[1] not in questions}

    def record(self, key: Key, entry: Entry, sample: Sample, answer: bytes | None) -> None:
        """Note a reply, with the turn's answer if this reply ends the turn. It is safe only after `flush`."""
        if key[0] > self._last_step:
            self._last_step = key[0]
        self._batch.append((key, sample, answer))
        entry.add(sample, answer)
        if answer is not None:
            self.turns += 1

    def flush(self) -> None:
        """Hand the records to the system, so that they outlive this process. After a failure it can be repeated."""
        if self._batch:
            records = self._pack(self._batch)
            self._batch.clear()
            self._unwritten += _BATCH.pack(len(records), crc32(records)) + records
        try:
            while self._unwritten:
                written = (self._file or self._begin()).write(self._unwritten)
                self._unwritten = self._unwritten[written:]
        except OSError as error:
            raise self._unwritable(error) from error

    def flush_if_due(self) -> None:
        """Flush if many records are waiting, or if the last flush failed."""
        if self._unwritten or len(self._batch) >= HELD_RECORDS:
            self.flush()

    def sync(self) -> None:
        """Put the flushed records on disk, so that they outlive a power cut. Another thread may call it."""
        try:
            with self._closing:
                if self._file:
                    os.fsync(self._file.fileno())
        except OSError as error:
            raise self._unwritable(error) from error

    def forget_before(self, step: int) -> None:
        self.entries = self.unsettled(step)
        if self.settled_questions is not None:
            self._note_first_steps()
        self.turns = sum(len(entry.answers) for entry in self.entries.values())
        self._settled = step
        if self._file and self._file.tell() > SEGMENT_BYTES:
            self.flush()
            self.sync()
            self._seal()
        self._delete_settled()

    def close(self) -> None:
        """It writes nothing, so a full disk cannot fail it. What was not flushed was never sent."""
        try:
            self._seal()
            self._delete_settled()
        finally:
            self._lock.release()

    def _note_first_steps(self) -> None:
        self._first_steps = {digest: first for first, digest, _ in self.entries}

    def _begin(self) -> FileIO:
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            self._file = FileIO(self._path(self._number), "a")
            self._unwritten = b"%b%d\n%b" % (_HEADING, FORMAT, self._unwritten)
            os.fsync(folder)  # otherwise a power cut could lose the whole file
        finally:
            os.close(folder)
        return self._file

    def _seal(self) -> None:
        """Close the segment, so that the next record starts another."""
        with self._closing:
            file, self._file = self._file, None
        if file:
            file.close()
            self._last_steps[self._number], self._last_step = self._last_step, -1
            self._number += 1

    def _delete_settled(self) -> None:
        # An entry can be older than the settled step: after a chain reorganization, or on an open-ended task.
        step = min([self._settled, *(step for step, _, _ in self.entries)])
        for number, last_step in list(self._last_steps.items()):
            if last_step < step:
                self._path(number).unlink(missing_ok=True)
                del self._last_steps[number]

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.segment"

    def _unwritable(self, error: OSError) -> VagusError:
        return VagusError(
            f"cannot write the journal in {self.folder}: {error.strerror}; "
            "check that its disk has free space and that you may write there"
        )

    def _load(self, path: Path) -> int:
        """Returns the segment's last step."""
        last_step = -1
        for batch in _whole_batches(path):
            for key, sample, answer in msgpack.unpackb(batch, use_list=False):
                last_step = max(last_step, key[0])
                self.entries.setdefault(key, Entry([], {})).add(sample, answer)
        return last_step


def _whole_batches(path: Path) -> Iterator[bytes]:
    """The batches up to the first damaged one. Nothing from there on was signed, since signing syncs the journal."""
    data = path.read_bytes()
    heading = re.match(_HEADING + rb"([0-9]{1,9})\n", data)
    if heading is None:
        return
    require_format(path, int(heading[1]), FORMAT)
    end = heading.end()
    while (start := end + _BATCH.size) < len(data):
        length, checksum = _BATCH.unpack_from(data, end)
        end = start + length
        if not length or crc32(batch := data[start:end]) != checksum:
            return
        yield batch
