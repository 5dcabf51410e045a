"""The text that the commands print, made from the data that the runner returns."""
