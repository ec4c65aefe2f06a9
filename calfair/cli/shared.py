"""Arguments and behaviour that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from calfair.errors import ConfigError

if TYPE_CHECKING:
    from calfair.config import Monitor

FINDING = 3
"""The exit status of `--fail-on`."""

MonitorFile = Annotated[Path, typer.Argument(metavar="MONITOR", help="The monitor file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print strict JSON and nothing else.")]
By = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Who is doing this, for the record. Default: your login name."
    ),
]
Decimal = Annotated[Literal[".", ","] | None, typer.Option(help="The file's decimal mark.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's encoding, if not Unicode or cp1252.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")]


def load(file: Path) -> "Monitor":
    from calfair.config import load_monitor

    return load_monitor(file)


def who(by: str | None) -> str:
    from getpass import getuser

    return by or getuser()


def write_page(file: Path, page: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}.") from None


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """Give `show(what, done, total)`, which draws a bar on standard error if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda what, done, total: bar.update(
            task, description=what, completed=done, total=total
        )
