"""Measuring and improving voters: the work behind `calibrate`, `tune` and `task report`."""
