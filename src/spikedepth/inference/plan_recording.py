"""Watching a network being built, to learn how its weights come from the tensors in its files."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from spikedepth.inference.weight_plans import OPERATIONS, Plan


def _tensors_in(arguments: Any) -> list[Tensor]:
    if isinstance(arguments, list | tuple):
        return [tensor for argument in arguments for tensor in _tensors_in(argument)]
    return [arguments] if isinstance(arguments, Tensor) else []


def _share_memory(first: Tensor, second: Tensor) -> bool:
    return first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


class Recorder(TorchFunctionMode):
    """Within `with`, notes the call that made each tensor."""

    def __init__(self) -> None:
        super().__init__()
        # Holding the result keeps its id from being reused.
        self.calls: dict[int, tuple[str, tuple[Any, ...], dict[str, Any], Tensor]] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = _tensors_in(args)
        for tensor in _tensors_in(result):
            if not any(tensor is argument for argument in given):
                self.calls.setdefault(id(tensor), (func.__name__.strip("_"), args, kwargs or {}, tensor))
        return result


class Planner:
    """Follows a recorder's calls back from a tensor to the files."""

    def __init__(self, recorder: Recorder, checkpoint: Mapping[str, Tensor], backbone: Mapping[str, Tensor]) -> None:
        """`checkpoint` holds the network's own tensors, and `backbone` copies of those that it was built from."""
        self._calls = recorder.calls
        self._checkpoint = {id(tensor): name for name, tensor in checkpoint.items()}
        self._backbone = defaultdict(list)
        for name, tensor in backbone.items():
            self._backbone[tensor.shape].append((name, tensor.float()))

    def _source(self, tensor: Tensor) -> Plan | None:
        if id(tensor) in self._checkpoint:
            return ["checkpoint", self._checkpoint[id(tensor)]]
        # The settings name the backbone by its hash, so any of its tensors with these values will do.
        equal = (name for name, stored in self._backbone[tensor.shape] if torch.equal(stored, tensor.float()))
        name = next(equal, None)
        return ["backbone", name] if name else None

    def from_files(self, tensor: Tensor) -> bool:
        """Whether the tensor depends on either file. Those that do not are constants of the graph."""
        if self._source(tensor):
            return True
        return id(tensor) in self._calls and any(map(self.from_files, _tensors_in(self._calls[id(tensor)][1])))

    def plan(self, tensor: Tensor) -> Plan:
        if source := self._source(tensor):
            return source
        if tensor.min() == tensor.max() and (not self.from_files(tensor) or self._name(tensor).endswith("_like")):
            return ["full", list(tensor.shape), tensor.min().item()]
        name, arguments, keywords, _ = self._calls[id(tensor)]
        if isinstance(arguments[0], Tensor) and _share_memory(tensor, arguments[0]):
            whole = arguments[0]
            while not whole.is_contiguous():
                whole = self._calls[id(whole)][1][0]
            offset = tensor.storage_offset() - whole.storage_offset()
            return ["view", self.plan(whole), list(tensor.shape), list(tensor.stride()), offset]
        if name == "cat":
            axis = arguments[1] if len(arguments) > 1 else keywords.get("dim", 0)
            return ["cat", axis, *map(self.plan, arguments[0])]
        if name not in OPERATIONS or keywords:
            raise NotImplementedError(f"A weight is computed with {name}. Add that to weight_plans.OPERATIONS.")
        return [name, *(self.plan(item) if isinstance(item, Tensor) else item for item in arguments)]

    def _name(self, tensor: Tensor) -> str:
        return self._calls[id(tensor)][0]
