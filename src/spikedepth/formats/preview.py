"""Pictures of depth for people: panels side by side, each over its title or its colour scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spikedepth.camera import Size
from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.images import as_rgb, resize_image
from spikedepth.resampling import resize_nearest

_ROUND_VALUES = [digit * 10.0**power for power in range(-3, 5) for digit in (1, 2, 5)]
_LONGEST_SIDE = 800
_LEAST_WIDTH = 320
_LEGEND_HEIGHT = 46
_BACKGROUND = (24, 24, 24)
_INK = (235, 235, 235)
_COLOUR_MAPS = {"turbo_r": (cv2.COLORMAP_TURBO, -1), "magma": (cv2.COLORMAP_MAGMA, 1)}


@cache
def _palette(name: str) -> np.ndarray:
    """255 colours, then the background for pixels without a value. Each is four bytes in one int32."""
    colour_map, direction = _COLOUR_MAPS[name]
    rgb = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], colour_map)[::direction, 0, ::-1]
    steps = np.linspace(8, 255, 255).round().astype(int)  # the darkest colours would pass for the background
    return np.pad(np.vstack([rgb[steps], _BACKGROUND]).astype(np.uint8), [(0, 0), (0, 1)]).view(np.int32)


@dataclass(frozen=True)
class ColourScale:
    """A logarithmic scale."""

    low: float
    high: float
    unit: str = "m"
    palette: str = "turbo_r"

    def __post_init__(self) -> None:
        if not 0 < self.low < self.high < math.inf:
            raise SpikeDepthError(f"A colour range needs 0 < near < far, not {self.low:g} and {self.high:g}.")

    @classmethod
    def around(cls, result: DepthMap) -> ColourScale:
        """Round limits with room on both sides of a run's first frame, since later frames keep them."""
        sample = resize_nearest(result.depth, (48, 64))
        solid = sample[sample < result.sky_m]
        near, far = np.quantile(solid, [0.02, 0.98]) * [0.7, 1.3] if solid.size else (1, 100)
        low = max((value for value in _ROUND_VALUES if value <= near), default=near)
        return cls(low, min((value for value in _ROUND_VALUES if value >= far), default=far))

    def position(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, self.low) / self.low) / math.log(self.high / self.low)

    def colours(self, values: np.ndarray) -> np.ndarray:
        """(..., 3) uint8 for values of one or two dimensions."""
        steps = np.minimum(self.position(values) * 254, 254).astype(np.float32, order="C", copy=False)
        cv2.patchNaNs(steps, 255)
        rgba = cv2.LUT(steps.astype(np.uint8), _palette(self.palette)).view(np.uint8).reshape(len(values), -1, 4)
        return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB).reshape(*values.shape, 3)


ERROR_SCALE = ColourScale(2, 200, "%", "magma")
INTERVAL_SCALE = ColourScale(10, 1000, "%", "magma")


@dataclass(frozen=True)
class Panel:
    """An (H, W, 3) uint8 picture, or (H, W) values with the scale that colours them."""

    title: str
    content: np.ndarray
    scale: ColourScale | None = None


@lru_cache(maxsize=32)
def _legend(title: str, scale: ColourScale | None, width: int) -> np.ndarray:
    strip = Image.new("RGB", (width, _LEGEND_HEIGHT), _BACKGROUND)
    draw = ImageDraw.Draw(strip)
    font = ImageFont.load_default(12)
    margin = 24
    draw.text((width / 2, 37 if scale else 23), title, _INK, font, "mm")
    if scale:
        span = width - 2 * margin
        strip.paste(
            Image.fromarray(scale.colours(np.tile(np.geomspace(scale.low, scale.high, span), (8, 1)))), (margin, 4)
        )
        inner = [value for value in _ROUND_VALUES if 0.08 < scale.position(np.array(value)) < 0.92]
        for value in (scale.low, *inner[:: 1 + len(inner) // 9], scale.high):
            x = margin + span * float(scale.position(np.array(value)))
            draw.line([(x, 10), (x, 14)], _INK)
            draw.text((x, 22), f"{value:g} {scale.unit}", _INK, font, "mm")
    return np.asarray(strip)


def _panel_size(size: tuple[int, ...]) -> Size:
    factor = max(min(1, _LONGEST_SIDE / max(size[:2])), min(_LEAST_WIDTH / size[1], 2 * _LONGEST_SIDE / size[0]))
    return max(1, round(size[0] * factor)), max(_LEAST_WIDTH // 2, round(size[1] * factor))


def side_by_side(panels: Sequence[Panel]) -> np.ndarray:
    """One (H, W, 3) uint8 picture of panels that show the same view."""
    height, width = size = _panel_size(panels[0].content.shape)
    sheet = np.empty((height + _LEGEND_HEIGHT, width * len(panels), 3), np.uint8)
    for index, panel in enumerate(panels):
        content = panel.content
        place = sheet[:, index * width : (index + 1) * width]
        if content.shape[:2] != size:
            content = resize_nearest(content, size) if panel.scale else resize_image(content, size)
        place[:height] = panel.scale.colours(content) if panel.scale else content
        place[height:] = _legend(panel.title, panel.scale, width)
    return sheet


def depth_panel(title: str, result: DepthMap, scale: ColourScale) -> Panel:
    """Metres in colour. Relative depth is grey, with no scale, so that it cannot be taken for metres."""
    if result.relative is None:
        return Panel(title, result.depth, scale)
    nearness = np.nan_to_num(result.relative, nan=np.nan_to_num(np.fmin.reduce(result.relative, axis=None)))
    greys = (nearness - nearness.min()) * (255 / (np.ptp(nearness) + 1e-12))
    return Panel(f"{title}: relative, not metres; bright is near", as_rgb(greys.astype(np.uint8)))


def interval_panel(result: DepthMap) -> Panel:
    assert result.low is not None and result.high is not None
    size = _panel_size(result.depth.shape)
    low, high, depth = (resize_nearest(plane, size) for plane in (result.low, result.high, result.depth))
    return Panel("width of the 90% interval, relative to depth", 100 * (high - low) / depth, INTERVAL_SCALE)
