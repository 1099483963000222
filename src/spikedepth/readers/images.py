"""Single photographs."""

from pathlib import Path

from spikedepth.formats.images import IMAGE_SUFFIXES, is_image, read_image
from spikedepth.frames import Frame
from spikedepth.readers.source import Reader, Selection, Source


def _open(path: Path, chosen: Selection) -> Source:
    image = read_image(path)
    return Source("image", [Frame(image, 0.0, chosen.lens.camera(image.shape[:2], path))], 1)


READER = Reader(lambda path, _: is_image(path), _open, IMAGE_SUFFIXES)
