"""Starts fresh processes whose threads all make their first prediction at once, and counts those that never finish.

python benchmarks/first_calls.py [PROCESSES]
"""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import spikedepth as sd

THREADS = 6
PATIENCE_S = 60


def predict_together() -> None:
    model = sd.load_model("nrf", device="cpu")
    image = np.add.outer(np.arange(48), 3 * np.arange(64)).astype(np.uint8)
    barrier = threading.Barrier(THREADS)

    def predict(_: int) -> None:
        barrier.wait()
        model.predict_image(image)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(predict, range(THREADS)))


def hangs() -> bool:
    try:
        subprocess.run([sys.executable, __file__, "--once"], check=True, timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        return True
    return False


def main() -> None:
    if "--once" in sys.argv:
        predict_together()
        return
    processes = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    hung = sum(hangs() for _ in range(processes))
    print(f"{hung} of {processes} processes hung")
    sys.exit(hung > 0)


if __name__ == "__main__":
    main()
