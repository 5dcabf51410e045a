"""Which rows of a table are not asked about, and so are not steps of its task."""

from array import array
from bisect import bisect_right
from itertools import accumulate


class SkippedRows:
    """A bit for each row, set if it is skipped. Row 1 is the lowest bit of the first byte."""

    def __init__(self, bits: bytes) -> None:
        self.bits = bits
        # How many steps come before each byte's rows.
        self._steps = array("I", accumulate((8 - byte.bit_count() for byte in bits), initial=0))
        self.count = int.from_bytes(bits).bit_count()

    def __contains__(self, number: int) -> bool:
        index, bit = divmod(number - 1, 8)
        return index < len(self.bits) and bool(self.bits[index] >> bit & 1)

    def row_number(self, step: int) -> int:
        index = bisect_right(self._steps, step) - 1
        if index == len(self.bits):
            return step + self.count + 1
        asked = [number for number in range(8 * index + 1, 8 * index + 9) if number not in self]
        return asked[step - self._steps[index]]


def mark(bits: bytearray, number: int) -> None:
    """Set the bit of the row with this number."""
    index, bit = divmod(number - 1, 8)
    bits.extend(bytes(max(index + 1 - len(bits), 0)))
    bits[index] |= 1 << bit
