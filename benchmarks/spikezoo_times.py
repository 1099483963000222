"""Times the spikezoo package on a .dat. speed.py runs this in spikezoo's own environment."""

import importlib.util
import json
import runpy
import statistics
import sys
import timeit
from pathlib import Path

# Importing the package would load every model that it has, with their dependencies; three files are enough.
root, path = Path(importlib.util.find_spec("spikezoo").origin).parent, sys.argv[1]
load = runpy.run_path(f"{root}/utils/spike_utils.py")["load_vidar_dat"]
tfp = runpy.run_path(f"{root}/archs/tfp/nets.py")["TFPModel"]()
tfi = runpy.run_path(f"{root}/archs/tfi/nets.py")["TFIModel"]()
tfi.device = "cpu"  # it is fixed to CUDA
calls = {
    "read": lambda: load(path, 250, 400),
    "tfp": lambda: tfp(load(path, 250, 400, out_format="tensor")[None]),
    "tfi": lambda: tfi(load(path, 250, 400, out_format="tensor")[None]),
}
print(json.dumps({name: statistics.median(timeit.repeat(call, number=1, repeat=9)) for name, call in calls.items()}))
