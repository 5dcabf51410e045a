"""Running a node, a relay or the oracle as a process of its own."""
