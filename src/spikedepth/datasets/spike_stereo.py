"""PKU Spike-Stereo: NAME.dat for both cameras, and beside the left one NAME_gt.npy, in metres, bottom row first."""

from collections import defaultdict
from pathlib import Path

from spikedepth.datasets.pairs import LabelledFiles, require_partners
from spikedepth.datasets.samples import DatasetOptions, Sample, Split
from spikedepth.datasets.splits import is_split_folder, split_folders
from spikedepth.formats.folders import files_under
from spikedepth.sidecars import SIDECAR_NAME

_KINDS = ("indoor", "outdoor")
_TRAINING_SHARE = 0.8


def _label(recording: Path) -> Path:
    return recording.with_name(f"{recording.stem}_gt.npy")


def _labelled_recordings(folder: Path) -> list[Path]:
    recordings = files_under(folder, {".dat"})
    unlabelled = [path for path in recordings if not _label(path).is_file()]
    if len(unlabelled) == len(recordings):
        return []
    require_partners([path for path in unlabelled if "right" not in path.relative_to(folder).parts], "NAME_gt.npy")
    return [path for path in recordings if _label(path).is_file()]


def _by_scenes(folder: Path, recordings: list[Path], split: Split) -> list[Path]:
    """SpikeCV's split: the first 80% of the indoor scenes and of the outdoor ones to train on, and the rest to test."""
    scenes: dict[Path, list[Path]] = defaultdict(list)
    for path in recordings:
        own_folder = path.parent.name == path.stem and path.parent != folder
        scenes[(path.parent.parent if own_folder else path.parent).relative_to(folder)].append(path)
    if len(scenes) == 1:
        return recordings
    kinds = defaultdict(list)
    for scene in scenes:
        kinds[tuple(kind in scene.parts for kind in _KINDS)].append(scene)
    groups = [list(scenes)] if len(kinds) == len(scenes) else kinds.values()
    training = {scene for group in groups for scene in group[: int(_TRAINING_SHARE * len(group))]}
    return [path for scene, paths in scenes.items() if (scene in training) == (split == "train") for path in paths]


def open_spike_stereo(root: Path, options: DatasetOptions, split: Split) -> list[Sample] | None:
    if folders := split_folders(root, _labelled_recordings):
        recordings = _labelled_recordings(folders[split]) if split in folders else []
    elif not (recordings := _labelled_recordings(root)):
        return None
    elif split == "validation":
        return []
    elif not is_split_folder(root):
        recordings = _by_scenes(root, recordings, split)
    sidecars = (root / SIDECAR_NAME,)
    return [
        LabelledFiles(options, _label(path), None, path, sidecars, label_upside_down=True).sample(
            path.relative_to(root).with_suffix("").as_posix()
        )
        for path in recordings
    ]
