"""A Rerun window that listens on loopback only and reaches nothing else."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import psutil

_LOOPBACK = "127.0.0.1"
_NOWHERE = f"http://{_LOOPBACK}:0"  # no program can listen on port 0


def has_screen() -> bool:
    return sys.platform in ("darwin", "win32") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def offline_environment() -> dict[str, str]:
    """For the window's process alone.

    Rerun reports its use unless CI is set. Its other requests, as for updates and examples, go to a dead proxy.
    """
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith("_PROXY") and "ANALYTICS" not in name and "TELEMETRY" not in name
    }
    return kept | {"CI": "1", "ALL_PROXY": _NOWHERE, "NO_PROXY": f"{_LOOPBACK},localhost"}


@dataclass(frozen=True)
class Window:
    process: subprocess.Popen[bytes]
    port: int

    @property
    def url(self) -> str:
        return f"rerun+http://{_LOOPBACK}:{self.port}/relay"

    @property
    def is_open(self) -> bool:
        return self.process.poll() is None

    def wait_until_listening(self) -> bool:
        """False if it ends first. Rerun's client would give up after five seconds, which a first start can exceed."""
        while self.is_open:
            with suppress(OSError), socket.create_connection((_LOOPBACK, self.port), timeout=1):
                return True
            time.sleep(0.1)
        return False

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):  # Python only launches it
                child.kill()
        self.process.kill()
        self.process.wait()


@cache
def shared_window() -> Window:
    """The one window for all of a command's inputs. It stays open after the command, until the user closes it."""
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--bind", _LOOPBACK, "--port", str(port), "--hide-welcome-screen", "--expect-data-soon"]
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "rerun_cli", *options, "--memory-limit", "25%"],
        env=offline_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that Ctrl-C ends the run and not the window
    )
    return Window(process, port)
