"""The rules of the contracts as plain functions with no I/O, using the same integer arithmetic."""
