"""Find the model file in an MLflow folder, and fetch such a folder from a registry."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from calfair.config.model import REGISTERED
from calfair.errors import ModelError

DESCRIPTION = "MLmodel"
_FLAVORS = ("sklearn", "xgboost", "lightgbm", "catboost")
_SUFFIXES = {".xgb": ".ubj", ".lgb": ".txt", ".cb": ".cbm"}


def model_file(folder: Path) -> tuple[bytes, str]:
    """The content of the library's own file in an MLflow folder, and the suffix of its format."""
    try:
        flavors = yaml.safe_load((folder / DESCRIPTION).read_bytes())["flavors"]
    except (yaml.YAMLError, TypeError, KeyError):
        raise ModelError(f"Its {DESCRIPTION} file is not YAML that lists `flavors`.") from None
    flavor = next((flavors[name] for name in _FLAVORS if name in flavors), None)
    if flavor is None:
        raise ModelError(
            f"Its MLflow flavors are {', '.join(flavors)}. Log it with one of "
            f"{', '.join(_FLAVORS)}."
        )
    file = folder / Path(flavor.get("pickled_model") or flavor["data"]).name
    # CatBoost's file has the same name in every format.
    suffix = f".{flavor['save_format']}" if "save_format" in flavor else file.suffix
    return file.read_bytes(), _SUFFIXES.get(suffix, suffix)


@contextmanager
def local_path(path: str) -> Iterator[Path]:
    """The path itself, or for `models:/...` a temporary copy of what it points to now."""
    if not path.startswith(REGISTERED):
        yield Path(path)
        return
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    import mlflow

    # With neither, MLflow would create an empty registry in the working directory.
    if not (mlflow.is_tracking_uri_set() or os.environ.get("MLFLOW_REGISTRY_URI")):
        raise ModelError("Set MLFLOW_TRACKING_URI to the address of your MLflow server.")
    with TemporaryDirectory() as folder:
        yield Path(mlflow.artifacts.download_artifacts(artifact_uri=path, dst_path=folder))
