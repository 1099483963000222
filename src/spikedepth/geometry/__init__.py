"""Between a real camera's frame and the upright pinhole view that the networks take."""
