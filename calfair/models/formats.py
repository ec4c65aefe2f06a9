"""Model files: each library's own format, skops, and pickle for those who ask for it."""

import io
import re
from typing import Any

from calfair.errors import ModelError
from calfair.models.boosters import LightGBM, XGBoost, as_booster
from calfair.models.predictor import Predictor

PICKLES = (".pkl", ".pickle", ".joblib")
_CONSENT = "`model.allow_pickle: true` (in an audit, `--allow-pickle`)"
_WIN = re.compile(r"1|1\.0|true|yes|y|(closed.)?won", re.IGNORECASE)

# What common pipelines hold beyond the types that skops trusts by itself. They are named one by
# one, since these libraries also have functions that read files or run code.
_TRUSTED = frozenset(
    """
    collections.OrderedDict functools.partial numpy.dtype
    lightgbm.basic.Booster lightgbm.sklearn.LGBMClassifier
    xgboost.core.Booster xgboost.sklearn.XGBClassifier
    sklearn.calibration._CalibratedClassifier sklearn.calibration._SigmoidCalibration
    sklearn.compose._column_transformer.make_column_selector
    sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor
    sklearn.feature_selection._univariate_selection.f_classif
    sklearn.metrics._dist_metrics.EuclideanDistance64 sklearn.neighbors._kd_tree.KDTree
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
    if suffix in (".json", ".ubj"):
        from xgboost import Booster

        return Booster(model_file=bytearray(content))
    raise ModelError(
        "A model file ends in .json or .ubj (XGBoost), .txt (LightGBM), .skops (scikit-learn) or "
        f"one of {', '.join(PICKLES)}."
    )


def write(estimator: Any) -> tuple[bytes, str]:
    """An estimator's content and suffix, in a format that is not pickle."""
    booster = as_booster(estimator)
    if isinstance(booster, LightGBM):
        return booster.booster.model_to_string().encode(), ".txt"
    if isinstance(booster, XGBoost):
        return bytes(booster.whole.save_raw("ubj")), ".ubj"
    from skops.io import dumps

    return dumps(estimator), ".skops"


def as_predictor(estimator: Any) -> Predictor:
    estimator = getattr(estimator, "best_estimator_", estimator)
    classes = [str(name) for name in getattr(estimator, "classes_", [0, 1])]
    if len(classes) != 2 or not _WIN.fullmatch(classes[1]):
        raise ModelError(
            f"Its classes are {', '.join(classes[:9])}, so it is not clear which is a win. Fit it "
            "on 1 for a win and 0 for a loss."
        )
    if booster := as_booster(estimator):
        return booster
    from calfair.models.estimators import Estimator

    return Estimator(estimator)


def first_line(error: Exception) -> str:
    """XGBoost puts the time and a source line before its message, and a stack trace after it."""
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r"^\[[\d:]+\] \S+: ", "", line)


def _read_lightgbm(text: str) -> Any:
    from lightgbm import Booster

    if "end of parameters" not in text:  # LightGBM would abort the whole process.
        raise ModelError("It is not a whole LightGBM model.")
    return Booster(model_str=text)


def _read_pickle(content: bytes, allowed: bool) -> Any:
    if not allowed:
        raise ModelError(
            "Loading a pickle runs whatever code is in it. If you trust the file, set "
            f"{_CONSENT}. Or save the model with `save_model` (XGBoost, LightGBM) or "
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
