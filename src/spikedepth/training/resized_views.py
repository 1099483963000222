"""Examples for the networks that resize their input: a random zoomed view, as a photograph or as spikes."""

import math

import numpy as np

from spikedepth.camera import Size
from spikedepth.datasets.augmentation import motion_blurred, random_spikes, softened, vary_photograph
from spikedepth.datasets.samples import Example
from spikedepth.datasets.views import View, resize_label
from spikedepth.depth import FAR_M
from spikedepth.networks.inputs import image_input
from spikedepth.networks.settings import ModelSettings
from spikedepth.resampling import resize
from spikedepth.simulation.solids import log_uniform
from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.layout import SENSOR_SIZE
from spikedepth.spikes.packing import WINDOW


def random_zoom(most: float, rng: np.random.Generator) -> float:
    return log_uniform(rng, 1, most if rng.random() < 0.55 else most**0.1)


def _picture(example: Example, view: View, size: Size, tone: float, rng: np.random.Generator) -> np.ndarray:
    assert example.image is not None
    image = view.image(example.image, size)
    # A zoomed view is enlarged, and so soft. Others are softened as often, or sharpness would give the zoom away.
    enlargement = size[0] / (view.height * len(example.image))
    if rng.random() < 0.4 * tone and (softness := log_uniform(rng, 1.1, 2.6)) > enlargement:
        image = softened(image, softness)
    return vary_photograph(image, rng, tone)


def resized_view(
    settings: ModelSettings,
    example: Example,
    size: Size,
    spikes: bool,
    zoom: float,
    tone: float,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """One example's part of each array in a `Batch`. Its `inputs` are (C, *size)."""
    view = View.largest(example.camera.size, size, zoom, rng.beta(2, 2), rng.random())
    depth = example.depth[view.pixels(example.depth.shape)]
    camera = view.camera(example.camera, size)
    label = resize_label(depth, settings.output_size(size))[None]
    # A network that ignores the lens judges by size in pixels, so a smaller input than prediction's is a wider view.
    magnification = zoom * math.sqrt(math.prod(size) / settings.cells(spikes)) / settings.cell
    unit = np.array(camera.zoom if settings.uses_focal else magnification, np.float32)
    arrays = {
        "depth": np.where(label >= FAR_M, np.inf, label / unit),
        "label_unit": unit,
        "zoom": np.array(camera.zoom, np.float32),
    }
    if not spikes:
        image = _picture(example, view, size, tone, rng)
        if rng.random() < 0.12 * tone:
            image = motion_blurred(image, rng)
        return arrays | {"inputs": image_input(image, size)}
    if example.spikes is not None:
        settings.check_window(len(example.spikes))
        rates = resize(slice_rates(example.spikes)[:, *view.pixels(example.spikes.size)], size)
        return arrays | {"inputs": rates, "picture": np.full_like(rates[:1], np.nan)}
    scale = SENSOR_SIZE[0] / settings.input_size(SENSOR_SIZE, spikes=True)[0] * rng.uniform(0.95, 1.15)
    sensor = round(size[0] * scale), round(size[1] * scale)
    frames = WINDOW if rng.random() < 0.8 else round(log_uniform(rng, 32, 300))
    image = _picture(example, view, sensor, tone, rng)
    window, picture = random_spikes(image, depth.clip(max=FAR_M), camera.resized(sensor), frames, rng)
    return arrays | {"inputs": resize(slice_rates(window), size), "picture": resize(picture[None], size)}
