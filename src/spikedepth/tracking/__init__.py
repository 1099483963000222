"""Depth between keyframes, and steadiness from one keyframe to the next."""
