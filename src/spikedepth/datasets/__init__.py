"""Labelled data on disk, and the views of it that models are given."""
