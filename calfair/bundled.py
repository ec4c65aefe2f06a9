"""The folders that ship with the package."""

from pathlib import Path
from typing import Literal


def bundled(folder: Literal["templates", "expectations"]) -> Path:
    """A wheel carries these inside the package; a checkout has them at its root."""
    package = Path(__file__).parent
    installed = package / "_bundled" / folder
    return installed if installed.is_dir() else package.parent / folder
