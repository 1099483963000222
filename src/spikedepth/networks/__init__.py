"""Architectures, their shared layers and their checkpoints."""
