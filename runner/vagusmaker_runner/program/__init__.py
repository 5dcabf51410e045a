"""Running a sponsor's program: live against the voters, and again as a replay of what has settled."""
