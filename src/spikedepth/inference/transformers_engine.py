"""Depth models from the transformers library, such as DPT-Hybrid and Depth Anything."""

import hashlib
import inspect
import threading
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForDepthEstimation

from spikedepth.depth import NEAREST_M
from spikedepth.errors import SpikeDepthError
from spikedepth.inference.engine import InputForm, Inputs, State
from spikedepth.networks.settings import TransformersSettings

_METRIC_FAMILIES = ("zoedepth", "glpn")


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
        config, self._lock = self.network.config, threading.Lock()
        # Whatever does not declare metres is taken to be relative.
        metric = (
            config.model_type in _METRIC_FAMILIES
            or getattr(config, "depth_estimation_type", None) == "metric"
            or bool(getattr(config, "use_fov_model", False))
        )
        self.settings = TransformersSettings(family=config.model_type, metric=metric)
        stamps = [(file.name, file.stat().st_mtime_ns) for file in sorted(Path(source).glob("*"))]
        self.fingerprint = hashlib.sha256(f"{source} {config} {stamps}".encode()).hexdigest()
        self.description = f"transformers on {device}, float32"
        self.network.to(device).eval()

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        return np.stack([self._run_image(image) for image in inputs.values]), None

    @torch.no_grad()
    def _run_image(self, image: np.ndarray) -> np.ndarray:
        finish = self._processor.post_process_depth_estimation
        sizes = {name: [image.shape[:2]] for name in inspect.signature(finish).parameters if name.endswith("_sizes")}
        with self._lock:
            given = self._processor(images=Image.fromarray(image), return_tensors="pt").to(self.network.device)
            values = finish(self.network(**given), **sizes)[0]["predicted_depth"].reshape(1, *image.shape[:2])
        # Bicubic resizing can overshoot below zero.
        return values.clamp(min=NEAREST_M if self.settings.metric else 0).cpu().numpy()
