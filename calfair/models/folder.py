"""Write a model's folder whole or not at all."""

import shutil
from pathlib import Path
from uuid import uuid4

from calfair.config.model import REGISTERED
from calfair.errors import ModelError

MANIFEST = "calfair.json"


def check_replaceable(folder: Path) -> None:
    """Refuse any place but a new folder, an empty one or one that calfair wrote."""
    if str(folder).startswith(REGISTERED):
        raise ModelError(f"{folder} is in an MLflow registry, which calfair only reads.")
    if folder.exists() and not (folder / MANIFEST).is_file():  # noqa: SIM102
        if folder.is_file() or any(folder.iterdir()):
            raise ModelError(
                f"{folder} exists and is not a model folder written by calfair, so it is left as "
                "it is. Name a new folder."
            )


def write_folder(folder: Path, files: dict[str, bytes]) -> None:
    """Fill a folder beside it, then swap them, so that nothing reads half of each model."""
    folder = folder.resolve()
    check_replaceable(folder)
    new, old = (folder.with_name(f".{folder.name}.{uuid4().hex}") for _ in range(2))
    try:
        new.mkdir(parents=True)
        for name, content in files.items():
            (new / name).write_bytes(content)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    except OSError as error:
        raise ModelError(f"Cannot write the model to {folder}: {error.strerror}.") from None
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
