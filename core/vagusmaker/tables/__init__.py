"""CSV, TSV and JSON Lines files and workbooks, read and written a row at a time."""
