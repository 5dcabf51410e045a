"""CSV, TSV and JSON Lines files, read and written a row at a time."""

from vagusmaker.tables.answers import RowResult, write_answers
from vagusmaker.tables.columns import UnknownColumn
from vagusmaker.tables.reader import Table, read_table
from vagusmaker.tables.writer import check_output, check_writable, write_records

__all__ = [
    "RowResult",
    "Table",
    "UnknownColumn",
    "check_output",
    "check_writable",
    "read_table",
    "write_answers",
    "write_records",
]
