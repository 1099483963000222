"""What meta.json and the summary say of measured depth."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from spikedepth.depth import Evidence
from spikedepth.readers.sensors import Sensors

_WHY_NOTHING = {
    "stereo": "the two cameras' pictures do not match",
    "motion": "the camera must move between frames, and not only turn",
    "points": "none lies where there is depth",
}


def describe_evidence(sensors: Sensors, evidence: Iterable[Evidence]) -> dict[str, Any]:
    """For each source given: its file, how many maps it corrected, and its mean shares in those."""
    found = defaultdict(list)
    for each in evidence:
        found[each.source].append(each)
    given = {"stereo": sensors.right, "motion": sensors.poses, "points": sensors.measured}
    return {
        source: {
            "from": str(path),
            **({"baseline_m": sensors.baseline_m} if source == "stereo" and sensors.baseline_m else {}),
            "frames": len(found[source]),
            "measured_share": sum(each.measured for each in found[source]) / max(1, len(found[source])),
            "used_share": sum(each.used for each in found[source]) / max(1, len(found[source])),
        }
        for source, path in given.items()
        if path is not None
    }


def evidence_in_words(described: dict[str, Any], frames: int) -> list[str]:
    return [
        f"{source} measured {100 * facts['measured_share']:.3g}% of the pixels in {facts['frames']} of {frames}, "
        f"and {facts['used_share']:.0%} of that was used"
        if facts["frames"]
        else f"{source} measured nothing: {_WHY_NOTHING[source]}"
        for source, facts in described.items()
    ]
