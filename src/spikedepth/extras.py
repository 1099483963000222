"""The parts of the package that a plain install leaves out."""

from importlib.util import find_spec

from spikedepth.errors import SpikeDepthError

MODULES = {
    "torch": ("torch",),
    "gpu": ("torch",),
    "evaluate": ("matplotlib", "scipy"),
    "train": ("torch", "accelerate", "tensorboard"),
    "export": ("torch", "onnx", "onnxscript"),
    "transformers": ("torch", "transformers"),
    "ros": ("mcap", "rosbags"),
    "view": ("rerun",),
}
"""What each extra in pyproject.toml installs."""


def missing(extra: str) -> list[str]:
    return [module for module in MODULES[extra] if find_spec(module) is None]


def require(extra: str, purpose: str) -> None:
    """Give the install command if the extra is absent. `purpose` begins the sentence, as "Training" does."""
    if modules := missing(extra):
        raise SpikeDepthError(
            f"{purpose} needs {' and '.join(modules)}, which a plain install leaves out. "
            f'In spikedepth\'s folder, run: pip install ".[{extra}]"'
        )
