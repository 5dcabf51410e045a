"""How large a table may be."""

MAX_FILE_BYTES = 2 << 30
MAX_ROWS = 3_000_000
MAX_COLUMNS = 2_000
MAX_ROW_CHARACTERS = 1_000_000
MAX_CELL_CHARACTERS = 100_000
# The header must be among this many rows at the top, blank ones aside.
HEADER_ROWS = 20
# It must also be among this many rows, counting the blank ones.
HEADER_SEARCH_ROWS = 10_000
# How many more blank rows than others a file may have. A spreadsheet may pad a table to 1,048,576 rows.
MAX_BLANK_ROWS = 1_100_000
