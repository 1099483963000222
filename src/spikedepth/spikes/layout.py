"""How a .dat's bytes become frames, and the check of that against what they hold."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError, option
from spikedepth.spikes import periods
from spikedepth.spikes.content import SIGNIFICANT, agreement
from spikedepth.spikes.packing import MAX_SIDE, WINDOW, PackedFrames, pack

BitOrder = Literal["little", "big", "unpacked"]
SENSOR_SIZE = (250, 400)
_PADDED_WIDTH = 416
_USUAL_SIZES = ((260, 346), (480, 640), (500, 800), (720, 1280), (1000, 1000), (1000, 1024))
_MOST_PROBED_BITS = 1 << 25
_QUICK_ROWS = 32  # enough to bear out nearly every real window
_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")
_SIZE = option("size=(HEIGHT, WIDTH)", "--size HEIGHTxWIDTH")


@dataclass(frozen=True)
class Layout:
    """Rows are `stored_width` pixels, in `bit_order`, and the bottom row comes first if `flip`."""

    size: Size = SENSOR_SIZE
    stored_width: int = SENSOR_SIZE[1]
    flip: bool = True
    bit_order: BitOrder = "little"

    def __post_init__(self) -> None:
        height, width = self.size
        if not (0 < height <= MAX_SIDE and 0 < width <= self.stored_width <= MAX_SIDE):
            raise SpikeDepthError(
                f"Frames of {height}x{width}, stored {self.stored_width} wide, cannot be read: each side must be "
                f"from 1 to {MAX_SIDE}, and the stored width at least the width."
            )
        if self.bit_order not in get_args(BitOrder):
            raise SpikeDepthError(f"The bit order is 'little', 'big' or 'unpacked', not {self.bit_order!r}.")
        if self.stored_pixels % self.pixels_per_byte:
            raise SpikeDepthError(
                f"A {height}x{self.stored_width} frame is not a whole number of bytes. Check {_SIZE}."
            )

    @property
    def pixels_per_byte(self) -> int:
        return 1 if self.bit_order == "unpacked" else 8

    @property
    def stored_pixels(self) -> int:
        return self.size[0] * self.stored_width

    @property
    def frame_bytes(self) -> int:
        return self.stored_pixels // self.pixels_per_byte

    @property
    def probe_bytes(self) -> int:
        """How much of an input its layout is judged by."""
        return self.frame_bytes * max(2, min(WINDOW, _MOST_PROBED_BITS // self.stored_pixels))

    def pixels(self, raw: np.ndarray) -> np.ndarray:
        """The bytes as flat bool spikes, in the order in which they are stored."""
        return raw != 0 if self.bit_order == "unpacked" else np.unpackbits(raw, bitorder=self.bit_order).view(bool)

    def decode(self, raw: np.ndarray) -> PackedFrames:
        """Upright frames from a whole number of stored ones."""
        height, width = self.size
        rows = slice(None, None, -1 if self.flip else 1)
        if self.bit_order == "unpacked":
            return pack(raw.reshape(-1, height, self.stored_width)[:, rows, :width])
        if width % 8 or self.stored_width % 8:
            return pack(self.pixels(raw).reshape(-1, height, self.stored_width)[:, rows, :width])
        if self.bit_order == "big":
            raw = _REVERSED_BYTES[raw]
        return PackedFrames(raw.reshape(-1, height, self.stored_width // 8)[:, rows, : width // 8], width)


@dataclass(frozen=True)
class LayoutOptions:
    """What the user, or a file beside the input, says of its layout. None is not said."""

    size: Size | None = None
    stored_width: int | None = None
    flip: bool | None = None
    bit_order: BitOrder | None = None

    def candidates(self) -> list[Layout]:
        """The layouts that fit, the usual one first."""
        size = self.size or SENSOR_SIZE
        usual = Layout(size, self.stored_width or size[1], self.flip in (None, True), self.bit_order or "little")
        if size == SENSOR_SIZE and not self.stored_width:
            return [usual, replace(usual, stored_width=_PADDED_WIDTH)]
        return [usual]

    @property
    def is_complete(self) -> bool:
        """A layout that is spelt out in full is taken on trust."""
        return bool(self.size and self.stored_width and self.bit_order)


def _bit_order_option(order: BitOrder) -> str:
    return option(f'bit_order="{order}"', f"--bit-order {order}")


def _reversal(layout: Layout) -> str:
    return _bit_order_option("little" if layout.bit_order == "big" else "big")


def _wrong_size(subject: object, layout: Layout, counts: np.ndarray) -> SpikeDepthError:
    """The message for an input whose true frames have these flat `counts`."""
    wrong = f"{subject} does not hold frames of {layout.size[0]}x{layout.size[1]}"
    is_reversed = counts.size % 8 == 0 and periods.bits_are_reversed(counts)
    width = periods.other_row_length(counts.reshape(-1, 8)[:, ::-1] if is_reversed else counts, None)
    if not width or counts.size % width:
        width = next((usual[1] for usual in _USUAL_SIZES if usual[0] * usual[1] == counts.size), None)
    if not width:
        return SpikeDepthError(f"{wrong}: its content repeats every {counts.size} pixels. Give its {_SIZE}.")
    height = counts.size // width
    fix = option(f"size=({height}, {width})", f"--size {height}x{width}")
    if height == layout.size[0] and 0 <= width - layout.size[1] <= 32:
        fix = option(f"stored_width={width}", f"--stored-width {width}")
    if is_reversed:
        fix += f" and {_reversal(layout)}"
    return SpikeDepthError(f"{wrong}: by its content, they are {height}x{width}. Give {fix}.")


def _without_evidence(subject: object, layouts: list[Layout], pixels: np.ndarray, length: int | None) -> Layout:
    """Choose between rows stored 400 and 416 wide, where the content does not show the length of a frame."""
    whole = [layout for layout in layouts if (length or 0) % layout.frame_bytes == 0]
    if len(layouts) == 1 or len(pixels) < layouts[1].stored_pixels or not 0.001 < pixels.mean() < 0.95:
        return (whole or layouts)[0]
    scores = [
        agreement(periods.pixel_counts(pixels, layout.stored_pixels).reshape(layout.size[0], -1)) for layout in layouts
    ]
    if max(scores) > max(SIGNIFICANT, 2 * min(scores)):
        return layouts[int(np.argmax(scores))]
    if len(whole) == 1 or length is None:
        return whole[0]
    raise SpikeDepthError(
        f"{subject} seems to hold no picture, and its size does not show how its frames are laid out. If it is from "
        f"a 250x400 spike camera, give {option('stored_width', '--stored-width')} 400 or 416; for another sensor, "
        f"give {_SIZE}."
    )


def choose_layout(subject: object, layouts: list[Layout], probe: np.ndarray, length: int | None = None) -> Layout:
    """The one of `layouts` that the bytes in `probe` have, or a message that says what they have instead.

    `length` is that of the whole input in bytes, if it is known.
    """
    usual = layouts[0]
    if usual.bit_order != "unpacked" and periods.is_byte_a_pixel(probe):
        raise SpikeDepthError(f"{subject} has a byte for each pixel, not a bit. Give {_bit_order_option('unpacked')}.")
    pixels = usual.pixels(probe)
    by_length = {layout.stored_pixels: layout for layout in layouts}
    measured = periods.frame_length(pixels, list(by_length), usual.stored_width)
    if measured and measured not in by_length:
        raise _wrong_size(subject, usual, periods.pixel_counts(pixels, measured))
    layout = by_length[measured] if measured else _without_evidence(subject, layouts, pixels, length)
    counts = periods.pixel_counts(pixels, layout.stored_pixels)
    if layout.bit_order != "unpacked" and periods.bits_are_reversed(counts.reshape(layout.size[0], -1)):
        first = "least" if layout.bit_order == "big" else "most"
        raise SpikeDepthError(
            f"{subject} has the {first} significant bit of each byte first, by its content. Give {_reversal(layout)}."
        )
    if periods.other_row_length(counts, layout.stored_width):
        raise _wrong_size(subject, layout, counts)
    return layout


def check_unpacking(window: PackedFrames, subject: object = "The array") -> None:
    """Refuse frames that somebody unpacked from a .dat with the wrong size or bit order."""
    window = window.middle(WINDOW)
    top = max(0, window.size[0] - _QUICK_ROWS) // 2
    if periods.plainly_in_order(PackedFrames(window.bits[:, top : top + _QUICK_ROWS], window.width).counts()):
        return
    counts = window.counts()
    if width := periods.other_row_length(counts, window.width):
        raise SpikeDepthError(
            f"{subject} is scrambled: its rows are {window.width} pixels long, but by their content should be "
            f"{width}. Reshape it to the sensor's size, or read the .dat itself and give its {_SIZE}."
        )
    if window.width % 8 == 0 and periods.bits_are_reversed(counts):
        raise SpikeDepthError(
            f"{subject} is scrambled: every eight pixels are in reverse order. Unpack it with the other "
            f"bitorder of numpy.unpackbits, or read the .dat itself and give its {option('bit_order', '--bit-order')}."
        )
