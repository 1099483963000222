from spikedepth.networks.full_frame import FullFrameNetwork

NativeNetwork = FullFrameNetwork  # TRANSITIONAL
