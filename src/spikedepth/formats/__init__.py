"""Images, video, depth files, calibration files and point clouds."""
