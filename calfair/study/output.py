"""The folder that a study or a comparison of remedies is written to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from calfair.errors import ConfigError
from calfair.results.remedies import Mitigation
from calfair.results.study import Study

R = TypeVar("R", Study, Mitigation)


class Output:
    """Writes a result and its page. It checks the folder first, so a wrong --out costs no time."""

    def __init__(self, folder: Path, name: str, source: Path) -> None:
        self.folder = folder
        self._page, self._json = folder / f"{name}.html", folder / f"{name}.json"
        if source.resolve() in (self._page.resolve(), self._json.resolve()):
            raise ConfigError(f"The result would overwrite {source}. Choose another --out.")
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)

    def write(self, result: R, render: Callable[[R], str]) -> R:
        result = result.model_copy(update={"report": str(self._page)})
        with self._writing():
            self._page.write_text(render(result), encoding="utf-8")
            self._json.write_text(result.model_dump_json(), encoding="utf-8")
        return result

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigError(f"Cannot write to {self.folder}: {error.strerror}.") from None
