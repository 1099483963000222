"""The `spikedepth` command."""

import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from spikedepth.cli import demo, evaluate, export, info, predict, reconstruct, simulate, train
from spikedepth.cli.startup import spare_the_garbage_collector
from spikedepth.cli.terminal import report_error, report_warning
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning

app = typer.Typer(
    help="Depth in metres from a spiking camera's recording or a photograph.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for verb in (
    predict.predict,
    evaluate.evaluate,
    train.train,
    export.export,
    simulate.simulate,
    reconstruct.reconstruct,
    info.info,
    demo.demo,
):
    app.command()(verb)


@contextmanager
def _tidy_on_termination() -> Iterator[None]:
    """Make SIGTERM unwind as Ctrl-C does, so that child processes, locks and partial files go too."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(arguments: list[str] | None = None) -> None:
    """Run the process's command line, or `arguments` inside another program."""
    if arguments is None:
        spare_the_garbage_collector()
    with warnings.catch_warnings(), _tidy_on_termination():
        warnings.simplefilter("default", SpikeDepthWarning)
        warnings.filterwarnings("ignore", "Image size .* decompression bomb")  # twice that size is still refused
        warnings.showwarning = lambda message, *_, **__: report_warning(message)
        try:
            app(arguments, prog_name="spikedepth")
        except (SpikeDepthError, OSError) as error:
            report_error(error)
            sys.exit(1)
        except MemoryError:
            report_error(SpikeDepthError("There is not enough memory for this input."))
            sys.exit(1)
