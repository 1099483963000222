"""How each weight of a graph is computed from the tensors in a model's files, and doing that with NumPy.

A plan is a nested list, `[operation, *arguments]`. The simplest is `["checkpoint", name]`; that of a layer with LoRA
joins, scales and adds tensors from the checkpoint and the backbone. `plan_recording.py` makes them.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Plan = list[Any]
Tensors = Mapping[str, np.ndarray]


def _view(array: np.ndarray, shape: list[int], strides: list[int], offset: int) -> np.ndarray:
    """Any slice, reshape or transpose. `strides` and `offset` count elements, and NumPy checks the bounds."""
    size = array.itemsize
    return np.ndarray(shape, array.dtype, np.ascontiguousarray(array), offset * size, [step * size for step in strides])


OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "matmul": np.matmul,
    "cat": lambda axis, *arrays: np.concatenate(arrays, axis),
    "full": lambda shape, value: np.full(shape, value, np.float32),
    "view": _view,
}


def follow(plan: Plan, files: Mapping[str, Callable[[str], np.ndarray]]) -> np.ndarray:
    """float32 from a plan. `files` reads a tensor by name, from the "checkpoint" and from the "backbone"."""
    operation, *arguments = plan
    if operation in files:
        return files[operation](*arguments).astype(np.float32, copy=False)
    return OPERATIONS[operation](*(follow(item, files) if _is_plan(item) else item for item in arguments))


def _is_plan(item: object) -> bool:
    return isinstance(item, list) and bool(item) and isinstance(item[0], str)
