"""Depth models from the transformers library, such as DPT-Hybrid and Depth Anything."""

import copy
import hashlib
import math
import threading
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoImageProcessor, AutoModelForDepthEstimation

from spikedepth.camera import Size
from spikedepth.depth import NEAREST_M
from spikedepth.errors import SpikeDepthError
from spikedepth.inference.engine import InputForm, Inputs, State
from spikedepth.inference.torch_engine import exact_float32, fast_dtype
from spikedepth.networks.settings import TransformersSettings

_METRIC_FAMILIES = ("zoedepth", "glpn")
_one_at_a_time = threading.Lock()  # a call takes every core, and some models keep caches


def gives_metres(config: Any) -> bool:
    """Whatever is not known to give metres is taken to be relative."""
    backbone = getattr(getattr(config, "backbone_config", None), "model_type", None)
    return (
        config.model_type in _METRIC_FAMILIES
        or (config.model_type, backbone) == ("dpt", "dinov2")  # DINOv2's own heads, for NYU and KITTI
        or getattr(config, "depth_estimation_type", None) == "metric"
        or bool(getattr(config, "use_fov_model", False))
    )


def _without_padding(depth: Tensor, size: Size, padded: bool) -> Tensor:
    """ZoeDepth's last step, (1, H, W) from (1, h, w). The library's own needs torchvision for this one resize."""
    top, left = (int(3 * math.sqrt(side / 2)) * padded for side in size)
    whole = F.interpolate(depth[None], (size[0] + 2 * top, size[1] + 2 * left), mode="bicubic")[0]
    return whole[:, top : top + size[0], left : left + size[1]]


def _as_float32(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_float32(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_as_float32, value))
    return value.float() if isinstance(value, Tensor) else value


class TransformersEngine:
    """The model as published: its own preprocessing, in eager float32."""

    form: InputForm = "raw"
    workers = batch = 1

    def __init__(self, source: str, device: str) -> None:
        """`source` is a folder or a hub id. Code that comes with a model is never run."""
        try:
            self._processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
            self.network = AutoModelForDepthEstimation.from_pretrained(
                source, trust_remote_code=False, dtype=torch.float32
            )
        except Exception as error:
            raise SpikeDepthError(f"Could not load {source} as a transformers depth model: {error}") from error
        config = self.network.config
        self.settings = TransformersSettings(family=config.model_type, metric=gives_metres(config))
        stamps = [(file.name, file.stat().st_mtime_ns) for file in sorted(Path(source).glob("*"))]
        self.fingerprint = hashlib.sha256(f"{source} {config} {stamps}".encode()).hexdigest()
        self.description = f"transformers on {device}, float32"
        self.network.to(device)
        self._arguments = str(Path(source).absolute()) if Path(source).is_dir() else source, device

    def __reduce__(self) -> tuple[Any, ...]:
        return TransformersEngine, self._arguments

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        return np.stack([self._run_image(image) for image in inputs.values]), None

    @cached_property
    def _quick_network(self) -> Any:
        """For ZoeDepth, a copy that is tuned for labelling many pictures. Other models stay as they are."""
        dtype = fast_dtype(self.network.device)
        if self.settings.family != "zoedepth" or dtype != torch.bfloat16:
            return self.network
        network = copy.deepcopy(self.network).to(dtype, memory_format=torch.channels_last)
        network.set_attn_implementation("eager")  # the fused CPU kernel does not use bfloat16 instructions
        # The bins' centres need float32.
        network.metric_head = copy.deepcopy(self.network.metric_head)
        network.metric_head.register_forward_pre_hook(lambda _, *given: _as_float32(given), with_kwargs=True)
        for module in network.modules():
            if type(module).__name__ == "BeitRelativePositionBias":  # it depends on the picture's size alone
                module.forward = lru_cache(4)(module.forward)
        return network

    @torch.no_grad()
    def run_unresized(self, image: np.ndarray) -> np.ndarray:
        """(H, W) depth for an (H, W, 3) uint8 picture whose sides are multiples of 32, neither resized nor padded."""
        with _one_at_a_time:
            network = self._quick_network
            given = self._processor(images=Image.fromarray(image), do_resize=False, do_pad=False, return_tensors="pt")
            depth = network(given["pixel_values"].to(network.device, network.dtype)).predicted_depth.float()
        return F.interpolate(depth[None], image.shape[:2], mode="bilinear")[0, 0].clamp(min=NEAREST_M).cpu().numpy()

    def _at_size(self, outputs: Any, size: Size) -> Tensor:
        if self.settings.family == "zoedepth":
            return _without_padding(outputs.predicted_depth, size, self._processor.do_pad)
        finish = self._processor.post_process_depth_estimation
        return finish(outputs, target_sizes=[size])[0]["predicted_depth"].reshape(1, *size)

    @torch.no_grad()
    def _run_image(self, image: np.ndarray) -> np.ndarray:
        with _one_at_a_time, exact_float32(self.network.device):
            given = self._processor(images=Image.fromarray(image), return_tensors="pt").to(self.network.device)
            values = self._at_size(self.network(**given), image.shape[:2])
        # Bicubic resizing can overshoot below zero.
        return values.clamp(min=NEAREST_M if self.settings.metric else 0).cpu().numpy()
