"""Keep a copy of each model that has served, so that a lead can be judged by its own."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as ZlibError

from calfair.config.model import ModelSettings
from calfair.errors import DamagedStoreError
from calfair.models.folder import MANIFEST
from calfair.models.loading import load_model
from calfair.models.model import Manifest, Model, digest
from calfair.store.files import Files

_loaded: dict[str, Model] = {}
"""By the copy's URL, which holds a hash of its content. Only the newest few are kept."""
_KEPT = 4


class ModelCopies:
    def __init__(self, files: Files, settings: ModelSettings | None) -> None:
        self._files, self._settings = files, settings or ModelSettings(path="")

    def save(self, model: Model) -> None:
        packed = BytesIO()
        with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in model.files().items():
                archive.writestr(name, content)
        self._files.write(_name(model.version), packed.getvalue())
        self.remember(model)

    def load(self, version: str) -> Model:
        if model := _loaded.get(self._files.url(_name(version))):
            return model
        with TemporaryDirectory() as folder:
            self.unpack(version, folder)
            # The copy describes itself; the monitor file may describe a later model by now.
            copy: dict[str, object] = {"path": folder, "features": {}, "trained_through": None}
            return self.remember(load_model(self._settings.model_copy(update=copy)))

    def versions(self) -> set[str]:
        paths = map(PurePosixPath, self._files.sizes("models"))
        return {path.stem for path in paths if path.suffix == ".zip"}

    def sha256(self, version: str) -> str | None:
        """The hash of a model's own file.

        A pickle is kept in another format, so its hash is known only while it is at `model.path`.
        """
        with self._archive(version) as archive:
            manifest = Manifest.model_validate_json(archive.read(MANIFEST))
            content = archive.read(manifest.file)
        path = Path(self._settings.path)
        if pickled := manifest.converted.get(digest(content)):
            content = path.read_bytes() if path.is_file() else b""
            if digest(content) != pickled:
                return None
        return hashlib.sha256(content).hexdigest()

    def unpack(self, version: str, folder: str) -> None:
        """Write a copy's files into a folder."""
        with self._archive(version) as archive:
            archive.extractall(folder)

    @contextmanager
    def _archive(self, version: str) -> Iterator[ZipFile]:
        """Open a copy. The archive's checksums show any damage."""
        try:
            yield ZipFile(BytesIO(self._files.read(_name(version))))
        except (FileNotFoundError, BadZipFile, ZlibError, NotImplementedError, EOFError):
            raise DamagedStoreError(
                f"The store is damaged. {self._files.url(_name(version))} (a model) is missing or "
                "has changed. Copy the file of that name from a backup."
            ) from None

    def remember(self, model: Model) -> Model:
        """Have `load` give this model, whether or not it is saved."""
        url = self._files.url(_name(model.version))
        _loaded.pop(url, None)
        _loaded[url] = model
        for oldest in list(_loaded)[:-_KEPT]:
            del _loaded[oldest]
        return model


def _name(version: str) -> str:
    return f"models/{version}.zip"
