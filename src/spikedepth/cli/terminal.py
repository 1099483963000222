"""Messages, tables and progress bars. Text from users' files is never read as markup or as a terminal's commands."""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from spikedepth.errors import for_command_line

# Control characters, overrides of the text's direction, and the bytes of a name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class _PlainConsole(Console):
    def __init__(self, stderr: bool) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


out = _PlainConsole(stderr=False)
err = _PlainConsole(stderr=True)


def process_share() -> tuple[int, int]:
    """This process's rank and the number of processes, as torchrun and `accelerate launch` set them."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def report_error(error: Exception, subject: Path | None = None) -> None:
    """`subject` is named first, unless the message names it already."""
    about = f"{subject}: " if subject and str(subject) not in str(error) else ""
    err.print(f"Error: {about}{for_command_line(error)}", style="red")


def report_warning(warning: Warning | str) -> None:
    err.print(f"Warning: {for_command_line(warning)}", style="yellow")


def progress_bar() -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    hidden = process_share()[0] > 0 or not err.is_terminal
    return Progress(
        *columns, console=err, transient=True, refresh_per_second=4, disable=hidden, redirect_stdout=out.is_terminal
    )


def tracked[Item](items: Iterable[Item], total: int | None, description: str) -> Iterable[Item]:
    with progress_bar() as bar:
        task = bar.add_task(printable(description), total=total)
        for item in items:
            yield item
            bar.advance(task)


def run_steps(steps: Iterator[None], total: int | None, description: str) -> None:
    """Run work that yields after each step. If it is interrupted, it has tidied up by the time that this returns."""
    try:
        for _ in tracked(steps, total, description):
            pass
    finally:
        if isinstance(steps, Generator):
            steps.close()


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    out.print(table)
