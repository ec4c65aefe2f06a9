"""Read a source that is the user's own function, such as a call to a CRM's API."""

import re
import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from itertools import chain, groupby
from pkgutil import resolve_name
from typing import Any

import pandas as pd
import pyarrow as pa

from calfair.connections.network import is_network_error
from calfair.errors import CalfairError, ConfigError, DataError, UnreachableSourceError
from calfair.sources.feed import Feed, Parts
from calfair.sources.parsing.blocks import Block, Reading, record_blocks
from calfair.sources.parsing.text import as_text

_OUR_FRAMES = re.compile(r"/calfair/sources/|^<frozen |/(pkgutil|importlib/__init__)\.py$")


def function_parts(feed: Feed) -> Parts:
    reading = feed.reading(feed.source.python or "")
    fetch, arguments = _load(feed), _arguments(feed)
    has_rows = False
    try:
        for block in _blocks(fetch(**arguments), reading):
            has_rows = True
            yield reading, block
    except CalfairError:
        raise
    except Exception as error:
        kind = UnreachableSourceError if is_network_error(error) else DataError
        raise kind(f"{reading.name} failed: {_where(error)}.") from None
    if has_rows or arguments["since"] is None:
        feed.refuse_emptied(reading.name, has_rows=has_rows)
    feed.position["called_at"] = feed.now.isoformat()


def _load(feed: Feed) -> Callable[..., Any]:
    module, _, name = (feed.source.python or "").rpartition(":")
    try:
        if module.endswith(".py"):
            return runpy.run_path(str(feed.folder / module))[name]
        return resolve_name(f"{module}:{name}")
    except Exception as error:
        is_about_code = isinstance(error, ImportError | SyntaxError | FileNotFoundError)
        why = f"{type(error).__name__}: {error}" if is_about_code else _where(error)
        raise ConfigError(f"`source.python`: cannot load {name} from {module} ({why}).") from None


def _arguments(feed: Feed) -> dict[str, Any]:
    arguments: dict[str, Any] = {"since": None}
    if feed.full_read_is_due:
        feed.record_full_read()
    else:
        arguments["since"] = (
            datetime.fromisoformat(feed.position["called_at"]) - feed.source.overlap
        )
    if feed.source.conn_id:
        arguments["connection"] = feed.connect(feed.source.conn_id)
    return arguments


def _blocks(result: Any, reading: Reading) -> Iterator[Block]:
    if result is None or isinstance(result, str | Mapping):
        raise DataError(
            f"{reading.name} should return a DataFrame, or dicts or DataFrames in turn."
        )
    line = 1
    items = [result] if isinstance(result, pd.DataFrame) else result
    for are_frames, run in groupby(items, lambda item: isinstance(item, pd.DataFrame)):
        if not are_frames:
            pages = (item if isinstance(item, list) else [item] for item in run)
            yield from record_blocks(chain.from_iterable(pages), reading)
            continue
        for frame in filter(len, run):
            yield Block.of(_cells(frame, reading), line)
            line += len(frame)


def _cells(frame: pd.DataFrame, reading: Reading) -> pa.Table:
    frame = frame.reset_index(drop=frame.index.name in (None, *frame.columns))
    positions = reading.positions([str(name) for name in frame.columns])
    return pa.table({name: as_text(frame.iloc[:, at]) for name, at in positions.items()})


def _where(error: Exception) -> str:
    """Not its text: an HTTP client puts the URL there, token and all, and a parser a cell."""
    frames = traceback.extract_tb(error.__traceback__)
    if len(frames) == 1:  # A wrong name or signature: none of the user's code raised it.
        return f"{type(error).__name__}: {error}"
    theirs = [frame for frame in frames if not _OUR_FRAMES.search(frame.filename)]
    if not theirs:
        return type(error).__name__
    return f"{type(error).__name__} at line {theirs[0].lineno} of {theirs[0].filename}"
