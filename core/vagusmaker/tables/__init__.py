"""CSV, TSV and JSON Lines files, read and written a row at a time."""
