"""Recordings, windows and the kernels that read packed bits."""
