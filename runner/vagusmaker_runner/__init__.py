"""The engine behind the command, the Python API and the explorer. It prints nothing."""
