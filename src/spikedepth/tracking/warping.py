"""Full-size depth for a tracked frame, from its keyframes' depth and the flow to them."""

from dataclasses import replace

import cv2
import numpy as np

from spikedepth.depth import DepthMap
from spikedepth.geometry.flow import pixel_grid, sample
from spikedepth.geometry.pinhole_view import fill_from_nearest
from spikedepth.jit import compiled, subroutine
from spikedepth.tracking.matching import Match
from spikedepth.tracking.thumbnails import Thumbnail

_NEEDLESS = np.float32(1.06)  # a change of depth too small to be an edge that has moved
_PASSING_THING = np.float32(1.25)  # the least step of a thing that neither keyframe has at this pixel
_OBSTACLE = np.float32(2.0)  # so much nearer than its background, a thing is kept even if one flow has lost it
_FAR_CLAIM = np.float32(0.85)  # the farther surface needs this much of a claim: to miss an obstacle is the worse error
_SKY_CLAIM = np.float32(0.97)  # the sky needs more, since it matches any other patch of sky
_BENEFIT_OF_DOUBT = np.float32(1.03)
_SAME_SURFACE = np.float32(1.35)  # two keyframes' depths that differ by more are not blended


class Keyframe:
    """A result to track from. Its values are copied, since whoever is given the result may change them."""

    planes: np.ndarray
    """(3, H, W) float32 with no holes: depth, and the interval's ends as multiples of it."""

    def __init__(self, thumbnail: Thumbnail, result: DepthMap) -> None:
        self.thumbnail = thumbnail
        self.result = result
        depth = result.depth
        self.planes = np.stack([depth, *((depth if end is None else end) / depth for end in (result.low, result.high))])
        holes = np.isnan(depth)
        self.holes = holes if holes.any() else None
        self.is_blank = bool(holes.all())
        if holes.any() and not self.is_blank:
            filled = fill_from_nearest(self.planes.transpose(1, 2, 0), ~holes)
            self.planes = np.ascontiguousarray(filled.transpose(2, 0, 1))

    def depth_map(self, planes: np.ndarray, time_s: float) -> DepthMap:
        """The result for another frame, from its (3, H, W) depth and interval."""
        if self.holes is not None:
            np.copyto(planes, np.nan, where=self.holes)
        low, high = (None, None) if self.result.low is None else planes[1:]
        return replace(self.result, depth=planes[0], low=low, high=high, time_s=time_s)


@subroutine
def _ratio(first: np.float32, second: np.float32) -> np.float32:
    return max(first, second) / min(first, second)


@compiled
def _blend(
    first: np.ndarray,
    second: np.ndarray,
    fields: np.ndarray,
    progress: np.float32,
    sky_m: np.float32,
    sources: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill (3, H, W) `out` from two keyframes' (3, H * W) planes.

    `fields` is (5, h, W): the flow to each, and the second's claim on a pixel. `sources` (2, W) and `row` (7, W) are
    scratch. Each step has a loop of its own, so that all but the look-ups run in vector registers.
    """
    height = out.shape[1]
    width = out.shape[2]
    half = np.float32(0.5)
    claim = row[4]
    early = row[5]
    late = row[6]
    for y in range(height):
        position = min(max((y + 0.5) * fields.shape[1] / height - 0.5, 0.0), fields.shape[1] - 1.001)
        top = int(position)
        lower_share = np.float32(position - top)
        for channel in range(5):
            upper = fields[channel, top]
            lower = fields[channel, top + 1]
            stretched = row[channel]
            for x in range(width):
                stretched[x] = upper[x] + lower_share * (lower[x] - upper[x])
        for side in range(2):
            across = row[2 * side]
            down = row[2 * side + 1]
            source = sources[side]
            for x in range(width):
                column = min(max(np.float32(np.int32(x)) + half + across[x], half), np.float32(width - 1))
                line = min(max(np.float32(y) + half + down[x], half), np.float32(height - 1))
                source[x] = np.int32(line) * np.int32(width) + np.int32(column)
        for x in range(width):
            early[x] = first[0, sources[0, x]]
            late[x] = second[0, sources[1, x]]

        before = first[0, y * width :]
        after = second[0, y * width :]
        depth = out[0, y]
        for x in range(width):
            moved_ratio = _ratio(early[x], late[x])
            fixed_ratio = _ratio(before[x], after[x])
            doubt = _SKY_CLAIM if max(early[x], late[x]) >= sky_m else _FAR_CLAIM
            share = (
                progress
                if moved_ratio < _SAME_SURFACE
                else np.float32(claim[x] > (doubt if late[x] > early[x] else 1 - doubt))
            )
            moved = early[x] + share * (late[x] - early[x])
            fixed = before[x] + progress * (after[x] - before[x])
            # Flow is poor on a road or a bare wall, and needless there, since they only slide along themselves.
            # But a post that sweeps by is in neither keyframe at this pixel, and may have left the later one's view.
            flow_misleads = (moved_ratio > fixed_ratio * _BENEFIT_OF_DOUBT) & (fixed < moved * _OBSTACLE)
            needless = _NEEDLESS if moved_ratio < fixed_ratio else _PASSING_THING
            stays = (fixed_ratio < _SAME_SURFACE) & (flow_misleads | (_ratio(moved, fixed) < needless))
            depth[x] = fixed if stays else moved
            claim[x] = np.float32(-1) if stays else share

        for end in range(1, 3):
            before = first[end, y * width :]
            after = second[end, y * width :]
            bound = out[end, y]
            for x in range(width):
                bound[x] = depth[x] * (before[x] + progress * (after[x] - before[x]))
        for x in range(width):
            if claim[x] >= 0:
                for end in range(1, 3):
                    start = first[end, sources[0, x]]
                    out[end, y, x] = depth[x] * (start + claim[x] * (second[end, sources[1, x]] - start))


def _flow_in_pixels(found: Match, size: tuple[int, ...]) -> list[np.ndarray]:
    return [found.flow[..., axis] * (size[1 - axis] / found.flow.shape[1 - axis]) for axis in range(2)]


def warped(keyframe: Keyframe, found: Match) -> np.ndarray:
    """(3, H, W): the keyframe's planes, moved onto another frame's pixels. No depth is mixed with another."""
    size = keyframe.planes.shape[1:]
    positions = cv2.resize(cv2.merge(_flow_in_pixels(found, size)), size[::-1]) + pixel_grid(size)
    return np.stack([sample(plane, positions, cv2.INTER_NEAREST) for plane in keyframe.planes])


def interpolated(earlier: Keyframe, to_earlier: Match, later: Keyframe, to_later: Match, progress: float) -> np.ndarray:
    """(3, H, W) depth and interval, `progress` of the way from one keyframe to the next.

    Both are moved onto the frame's pixels. Blending them brings things nearer at the rate that they really come.
    """
    size = earlier.planes.shape[1:]
    width = size[1]
    early = (1 - progress) * to_earlier.confidence
    late = progress * to_later.confidence
    fields = np.concatenate(
        [*_flow_in_pixels(to_earlier, size), *_flow_in_pixels(to_later, size), late / (early + late)]
    )
    fields = cv2.resize(fields, (width, len(fields))).reshape(5, -1, width)
    scratch = np.empty((2, width), np.uint32), np.empty((7, width), np.float32)
    out = np.empty_like(earlier.planes)
    _blend(
        earlier.planes.reshape(3, -1),
        later.planes.reshape(3, -1),
        fields,
        np.float32(progress),
        np.float32(later.result.sky_m),
        *scratch,
        out,
    )
    return out
