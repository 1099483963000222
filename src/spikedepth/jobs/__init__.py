"""Whole inputs to files of results: the work behind `predict`, `simulate` and `demo`."""
