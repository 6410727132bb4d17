"""Fits a scenario to a network's counters, and tests it on days that it was not fitted to."""
