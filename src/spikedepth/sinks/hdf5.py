"""A whole run in one HDF5 file, with its times and intervals."""

from typing import Any

import h5py
import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.sinks.sink import FORMAT_VERSION, Sink, Step

_WHOLE = "depth.h5"
_UNFINISHED = "unfinished.h5"  # kept if the run stops early, since a live input cannot be played again
_OVERHEAD_BYTES = 1 << 16


class Hdf5File(Sink):
    _file: h5py.File

    def patterns(self) -> list[str]:
        return [_UNFINISHED, _WHOLE]

    def _reserve(self, size: int) -> None:
        """Take room on the disk, or fail now: a write that fails inside HDF5 leaves the whole file unreadable."""
        with (self.run.folder / _UNFINISHED).open("ab") as file:
            file.write(bytes(size))

    def _create(self, arrays: dict[str, np.ndarray]) -> None:
        (self.run.folder / _UNFINISHED).unlink(missing_ok=True)
        self._reserve(_OVERHEAD_BYTES)  # so that there is room for the header
        # Given a path, HDF5 would not trim what was reserved, and would lock out those who read a live run.
        stored = self.enter_context((self.run.folder / _UNFINISHED).open("w+b"))
        self._file = self.enter_context(h5py.File(stored, "w"))
        self._file.attrs.update(spikedepth=FORMAT_VERSION, unit="metres", **self.run.first.camera.as_json())
        for name, values in arrays.items():
            shape = values.shape
            chunk = (1, *shape) if shape else (1024,)
            self._file.create_dataset(name, (0, *shape), values.dtype, maxshape=(None, *shape), chunks=chunk)

    def write(self, step: Step) -> None:
        if step.result.camera.size != self.run.first.camera.size:
            raise SpikeDepthError(f"The size of the frames changes at frame {step.index}, which HDF5 cannot store.")
        arrays = step.result.planes() | {"time_s": np.array(step.result.time_s)}
        if step.index == 0:
            self._create(arrays)
        self._reserve(sum(values.nbytes for values in arrays.values()) + _OVERHEAD_BYTES)
        for name, values in arrays.items():
            self._file[name].resize(step.index + 1, axis=0)
            self._file[name][step.index] = values
        self._file.flush()

    def finish(self) -> dict[str, Any]:
        self.close()
        (self.run.folder / _UNFINISHED).replace(self.run.folder / _WHOLE)
        return {}
