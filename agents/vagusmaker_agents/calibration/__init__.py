"""Measuring voters off chain."""
