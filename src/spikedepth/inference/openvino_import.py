"""OpenVINO, imported so that it reports nothing.

`import openvino` sends a usage event through the package openvino_telemetry, and falls back on a stub of its own
if that cannot be imported. So the package is hidden while OpenVINO's modules bind it.
"""

import importlib
import sys
import threading
from functools import cache
from typing import Any

_TELEMETRY = "openvino_telemetry"
_importing = threading.Lock()


@cache
def openvino() -> Any:
    with _importing:
        loaded = sys.modules.get(_TELEMETRY)
        sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
        try:
            return importlib.import_module("openvino")
        finally:
            del sys.modules[_TELEMETRY]
            if loaded:
                sys.modules[_TELEMETRY] = loaded


@cache
def core() -> Any:
    return openvino().Core()
