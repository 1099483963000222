"""The spike sensor, motion inside a window, and rendered scenes."""
