"""Read and write model files: each library's own format, skops, and pickle if it is allowed."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from math import isnan
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from calfair.errors import ModelError
from calfair.models.boosters import CatBoost, LightGBM, XGBoost, as_booster
from calfair.models.predictor import Predictor

PICKLES = (".pkl", ".pickle", ".joblib")
_CONSENT = "`model.allow_pickle: true` (in an audit, `--allow-pickle`)"
_SAVED_BY = re.compile(rb"_sklearn_version.{1,300}?(\d+\.\d+\.\d+)", re.DOTALL)
_WIN = re.compile(r"1|1\.0|true|yes|y|(closed.)?won", re.IGNORECASE)

# What common pipelines hold beyond the types that skops trusts by itself. They are named one by
# one, since these libraries also have functions that read files or run code.
_TRUSTED = frozenset(
    """
    collections.OrderedDict functools.partial numpy.dtype
    catboost.core.CatBoostClassifier
    lightgbm.basic.Booster lightgbm.sklearn.LGBMClassifier
    xgboost.core.Booster xgboost.sklearn.XGBClassifier
    sklearn.calibration._CalibratedClassifier sklearn.calibration._SigmoidCalibration
    sklearn.compose._column_transformer.make_column_selector
    sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor
    sklearn.feature_selection._univariate_selection.f_classif
    sklearn.metrics._dist_metrics.EuclideanDistance64 sklearn.neighbors._kd_tree.KDTree
    sklearn.metrics._classification.accuracy_score sklearn.metrics._classification.f1_score
    sklearn.metrics._classification.balanced_accuracy_score
    sklearn.metrics._classification.fbeta_score sklearn.metrics._classification.log_loss
    sklearn.metrics._ranking.average_precision_score sklearn.metrics._ranking.roc_auc_score
    sklearn.metrics._scorer._CurveScorer sklearn.metrics._scorer._PassthroughScorer
    sklearn.metrics._scorer._Scorer sklearn.calibration._TemperatureScaling
    sklearn.model_selection._split.KFold sklearn.model_selection._split.StratifiedKFold
    sklearn.model_selection._split.TimeSeriesSplit
    sklearn.utils._metadata_requests.MetadataRequest
    sklearn.utils._metadata_requests.MethodMetadataRequest
    sklearn.neural_network._stochastic_optimizers.AdamOptimizer
    sklearn.tree._tree.Tree sklearn.utils._bunch.Bunch sklearn.utils.validation.check_array
    """.split()  # noqa: SIM905
)


def read(content: bytes, suffix: str, *, allow_pickle: bool) -> Any:
    """The estimator or booster in a file."""
    if not content:  # XGBoost would abort the whole process.
        raise ModelError("The file is empty.")
    if suffix in PICKLES:
        return _read_pickle(content, allow_pickle)
    if suffix == ".skops":
        return _read_skops(content, allow_pickle)
    if suffix == ".txt":
        return _read_lightgbm(content.decode())
    if suffix == ".cbm" or (suffix == ".json" and b'"features_info"' in content):
        return _read_catboost(content, suffix)
    if suffix in (".json", ".ubj"):
        from xgboost import Booster

        return Booster(model_file=bytearray(content))
    raise ModelError(
        "A model file ends in .json or .ubj (XGBoost), .txt (LightGBM), .cbm (CatBoost), .skops "
        f"(scikit-learn) or one of {', '.join(PICKLES)}."
    )


def write(estimator: Any) -> tuple[bytes, str]:
    """An estimator's content and suffix, in a format that is not pickle."""
    booster = as_booster(estimator)
    if isinstance(booster, LightGBM):
        return booster.booster.model_to_string().encode(), ".txt"
    # A marker for missing values lives in the scikit-learn wrapper, not in its booster.
    if isinstance(booster, XGBoost) and isnan(booster.missing):
        return bytes(booster.whole.save_raw("ubj")), ".ubj"
    from skops.io import dumps

    return dumps(estimator), ".skops"


def check_reopens(content: bytes, suffix: str) -> None:
    """Refuse a copy of a pickle that cannot be read back, as when it held a lambda."""
    try:
        read(content, suffix, allow_pickle=True)
    except Exception as error:  # A user's classes can raise anything.
        raise ModelError(
            "The store keeps a copy of the model that is not a pickle, and this one would not "
            f"open again: {explain_error(error)} Put the model's own functions and classes in a "
            "module that can be imported here, and save it again."
        ) from error


@contextmanager
def noting_version(content: bytes) -> Iterator[Callable[[], str]]:
    """While a file is read, give a function that says if another scikit-learn saved it."""

    def mismatch() -> str:
        # A file that fails early has raised no warning, and a compressed one cannot be searched.
        found = [getattr(each.message, "original_sklearn_version", None) for each in caught]
        found += [match[1].decode()] if (match := _SAVED_BY.search(content)) else []
        saved = next(filter(None, found), None)
        if saved is None or saved == (installed := version("scikit-learn")):
            return ""
        return (
            f"It was saved by scikit-learn {saved}, and {installed} is installed. Install {saved}, "
            f"or fit and save the model with {installed}."
        )

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield mismatch


def as_predictor(estimator: Any) -> Predictor:
    """Wrap a fitted model whose second class is a win."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    classes = [str(name) for name in getattr(estimator, "classes_", [0, 1])]
    # A regressor has no classes, and is refused for its objective.
    if classes and (len(classes) != 2 or not _WIN.fullmatch(classes[1])):
        raise ModelError(
            f"Its classes are {', '.join(classes[:9])}, so it is not clear which is a win. Fit it "
            "on 1 for a win and 0 for a loss."
        )
    booster = as_booster(estimator)
    if booster and not (isinstance(booster, CatBoost) and booster.gives_log_odds):
        return booster
    from calfair.models.estimators import Estimator

    return Estimator(estimator)


def explain_error(error: Exception, mismatch: str = "") -> str:
    """A library's error as one sentence, then its likely cause if versions differ."""
    # XGBoost puts the time and a source line before its message, and a stack trace after it.
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    line = re.sub(r"^\[[\d:]+\] \S+: |^\S+\.(cpp|h):\d+: ", "", line)
    return f"{line.rstrip('. ')}. {mismatch}".strip()


def _read_catboost(content: bytes, suffix: str) -> Any:
    from catboost import CatBoostClassifier

    with TemporaryDirectory() as folder:  # It reads JSON only from a file.
        (file := Path(folder, "model")).write_bytes(content)
        return CatBoostClassifier().load_model(str(file), format=suffix[1:])


def _read_lightgbm(text: str) -> Any:
    from lightgbm import Booster

    if "end of parameters" not in text:  # LightGBM would abort the whole process.
        raise ModelError("It is not a whole LightGBM model.")
    # It would also abort on trees whose sizes in bytes have changed, as by Windows' line ends.
    lines = (line.rstrip() for line in text.split("\n") if not line.startswith("tree_sizes="))
    return Booster(model_str="\n".join(lines))


def _read_pickle(content: bytes, allowed: bool) -> Any:
    if not allowed:
        raise ModelError(
            "Loading a pickle runs whatever code is in it. If you trust the file, set "
            f"{_CONSENT}. Or save the model with `save_model` (XGBoost, LightGBM, CatBoost) or "
            "`skops.io.dump` (scikit-learn)."
        )
    from joblib import load

    return load(io.BytesIO(content))


def _read_skops(content: bytes, allowed: bool) -> Any:
    from skops.io import get_untrusted_types, loads

    types = get_untrusted_types(data=content)
    if (unknown := sorted(set(types) - _TRUSTED)) and not allowed:
        raise ModelError(
            f"The model holds {', '.join(unknown)}, which could run any code. If you trust the "
            f"file as you would a pickle, set {_CONSENT}."
        )
    return loads(content, trusted=types)
