"""The reconstructions in plain NumPy on unpacked (T, H, W) frames. Benchmarks time them too."""

import numpy as np


def tfp(spikes):
    return spikes.mean(0, dtype=np.float32)


def tfi(spikes):
    before, after = spikes[len(spikes) // 2 :: -1], spikes[len(spikes) // 2 + 1 :]
    return 1 / np.where(before.any(0) & after.any(0), before.argmax(0) + after.argmax(0) + 1, len(spikes) - 1)


def tfstp(spikes):
    spent, extra, last = np.zeros(spikes[0].size), np.zeros(spikes[0].size), np.full(spikes[0].size, -1)
    for time, frame in enumerate(spikes[: len(spikes) // 2 + 1].reshape(-1, len(last)) > 0):
        again = np.flatnonzero(frame & (last >= 0))
        gap, release = time - last[again], 0.15 + extra[again]
        spent[again] = (release + spent[again] * (1 - release)) * np.exp(-gap)
        extra[again] = (extra[again] + 0.15 * (1 - release)) * np.exp(-gap / 10)
        last[frame] = time
    release = 0.15 + extra
    with np.errstate(divide="ignore"):
        first = -1 / np.log(spent / (release + spent * (1 - release)))
        second = -0.1 / np.log(extra / (extra + 0.15 * (1 - release)))
    return ((first + second) / 2).reshape(spikes.shape[1:])


PLAIN = {"tfp": tfp, "tfi": tfi, "tfstp": tfstp}
