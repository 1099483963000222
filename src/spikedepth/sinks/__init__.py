"""Sinks write depth maps. There is a file for each kind of output, and a line in one of these tables.

The tables hold names, so that a run imports only what it writes.
"""

FORMATS = {
    "npy": "spikedepth.sinks.depth_files:DepthFiles",
    "png": "spikedepth.sinks.depth_files:PngFiles",
    "tiff": "spikedepth.sinks.depth_files:DepthFiles",
    "h5": "spikedepth.sinks.hdf5:Hdf5File",
    "mcap": "spikedepth.sinks.mcap:Mcap",
}
"""The ways to store depth, of which a run takes one."""

EXTRAS = {
    "cloud": "spikedepth.sinks.clouds:Clouds",
    "preview": "spikedepth.sinks.preview:Preview",
    "fused_cloud": "spikedepth.sinks.fused_cloud:FusedCloud",
    "view": "spikedepth.sinks.viewer:Viewer",
    "save_view": "spikedepth.sinks.viewer:Viewer",
}
"""What a run may write as well."""
