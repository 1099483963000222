"""What a `DepthMap` does to show or save itself."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.clouds import write_cloud
from spikedepth.formats.depth_files import write_depth
from spikedepth.formats.images import as_rgb, write_image
from spikedepth.formats.preview import ColourScale, Panel, depth_panel, side_by_side


def _scene(result: DepthMap, image: np.ndarray) -> np.ndarray:
    image = as_rgb(image)
    if image.shape[:2] != result.depth.shape:
        raise SpikeDepthError(f"The image is {image.shape[:2]}, but the depth is {result.depth.shape}.")
    return image


def _require_metres(result: DepthMap) -> None:
    if result.relative is not None:
        raise SpikeDepthError("This result is relative, not metres. Use save_picture, or store its `relative` array.")


def _picture(result: DepthMap, image: np.ndarray | None = None) -> np.ndarray:
    scene = [] if image is None else [Panel("scene", _scene(result, image))]
    return side_by_side([*scene, depth_panel("depth", result, ColourScale.around(result))])


def as_png(result: DepthMap) -> bytes:
    content = io.BytesIO()
    Image.fromarray(_picture(result)).save(content, "png")
    return content.getvalue()


def save_picture(result: DepthMap, path: Path, image: np.ndarray | None = None) -> None:
    if Image.registered_extensions().get(path.suffix.lower()) not in Image.SAVE:
        raise SpikeDepthError(f"{path} does not name a kind of picture. End it in .png or .jpg.")
    write_image(path, _picture(result, image))


def save_cloud(result: DepthMap, path: Path, image: np.ndarray | None = None) -> None:
    _require_metres(result)
    if path.suffix.lower() != ".ply":
        raise SpikeDepthError(f"A cloud is written as PLY, so {path} should end in .ply.")
    colours = ColourScale.around(result).colours(result.depth) if image is None else _scene(result, image)
    write_cloud(path, result, colours)


def save(result: DepthMap, path: Path) -> None:
    if path.suffix.lower() in (".jpg", ".jpeg"):
        save_picture(result, path)
    elif path.suffix.lower() == ".ply":
        save_cloud(result, path)
    else:
        _require_metres(result)
        write_depth(path, result.depth)
