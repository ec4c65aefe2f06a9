"""The paper's three calibrators and a monitor's own, each against the raw model."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from calfair.calibration.calibrator import Calibrator
from calfair.calibration.cut import best_cut
from calfair.calibration.fitting import fit_calibrator, fit_plain
from calfair.metrics.quality import quality
from calfair.results.study import Calibrated, RelativeChange
from calfair.study.bootstrap import percentiles, resamples
from calfair.study.scored import MEASURES, Case, Scored
from calfair.study.search import f2
from calfair.study.table import Table

_METHODS: dict[str, tuple[str, Callable[[np.ndarray, np.ndarray], Calibrator]]] = {
    "none": ("Uncalibrated", lambda raw, labels: Calibrator.identity()),
    "isotonic": ("Isotonic", partial(fit_plain, "isotonic")),
    "platt": ("Platt", partial(fit_plain, "platt")),
    "temperature": ("Temperature", partial(fit_plain, "temperature")),
    "smoothed_isotonic": ("Smoothed isotonic", partial(fit_calibrator, "isotonic")),
}


def calibrate(
    test: Table, raw: np.ndarray, labels: np.ndarray, threshold: float | None
) -> dict[str, Case]:
    """Fit each calibrator and its cut to `raw`, the training rows' out-of-fold probabilities."""
    fitted = {method: fit(raw, labels) for method, (_, fit) in _METHODS.items()}
    return {
        method: Case(test.leads, each, threshold or best_cut(each.apply(raw), labels))
        for method, each in fitted.items()
    }


def compare(scored: dict[str, Scored], reference: str | None, seed: int) -> list[Calibrated]:
    """Every calibrator meets the same draws, so each change from the raw model is paired."""
    labels = scored["none"].test.labels
    draws = np.array(
        [[each.measures(times) for each in scored.values()] for times in resamples(labels, seed)]
    )
    values = np.array([each.measures() for each in scored.values()])
    return [
        Calibrated(
            **_on_test_rows(method, each),
            measures=dict(zip(MEASURES, map(percentiles, values[at], draws[:, at].T), strict=True)),
            changes=_changes(values[at] - values[0], draws[:, at] - draws[:, 0]) if at else {},
            assessment=each.assessment(reference),
        )
        for at, (method, each) in enumerate(scored.items())
    ]


def _on_test_rows(method: str, scored: Scored) -> dict:
    title, fit = _METHODS[method]
    raw, labels = expit(scored.margins), scored.test.labels
    return {
        "method": method,
        "title": title,
        "cut": scored.case.cut,
        "quality": quality(scored.probability, labels),
        "same_rows": None if method == "none" else quality(fit(raw, labels).apply(raw), labels),
        "f2_at_half": f2(scored.probability >= 0.5, labels),
        "zero_for_positives": np.mean(scored.probability[labels == 1] == 0),
    }


def _changes(values: np.ndarray, draws: np.ndarray) -> dict[str, RelativeChange]:
    changes = {}
    for name, value, drawn in zip(MEASURES, values, draws.T, strict=True):
        estimate = percentiles(value, drawn)
        gains = drawn[~np.isnan(drawn)] * (1 if name == "f2" else -1)
        p_value = None if estimate.value is None else np.mean(gains <= 0)
        changes[name] = RelativeChange(**dict(estimate), p_value=p_value)
    return changes
