"""Fine-tunes base on KITTI frames in three folds by drive: `python benchmarks/fine_tuning.py KITTI`.

KITTI holds rgb/DRIVE-N.jpg and depth/DRIVE-N.png. Each fold is scored on the drives that it did not train on.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLDS = 3


def spikedepth(*arguments: object) -> bytes:
    return subprocess.check_output([sys.executable, "-m", "spikedepth", *map(str, arguments), "--protocol", "kitti"])


def drive_of(path: Path) -> str:
    return path.stem.rpartition("-")[0]


def main(kitti: Path) -> None:
    drives = sorted({drive_of(path) for path in kitti.glob("rgb/*")})
    print("| Fold | Frames given | Frames scored | Minutes | Photographs, before and after | As spikes |")
    print("|---" * 6 + "|")
    for fold in range(FOLDS):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for path in (*kitti.glob("rgb/*"), *kitti.glob("depth/*")):
                target = folder / ("unseen" if drive_of(path) in drives[fold::FOLDS] else "rig") / path.parent.name
                target.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)
            start = time.perf_counter()
            spikedepth("train", folder / "rig", "--from", "base", "-o", folder / "mine")
            cells = [str(len(list(folder.glob(f"{part}/rgb/*")))) for part in ("rig", "unseen")]
            cells.append(f"{(time.perf_counter() - start) / 60:.1f}")
            for kind in ("image", "spikes"):
                models = "-m", "base", "-m", folder / "mine"
                before, after = json.loads(
                    spikedepth("evaluate", folder / "unseen", *models, "--input", kind, "--json")
                )
                cells.append(f"{before['abs_rel']:.3f} to {after['abs_rel']:.3f}")
            print(f"| {fold + 1} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
