"""Guarded recalibration beside none and beside a rolling scikit-learn isotonic.

A model is fitted on the first leads. Each later week is served by a calibrator fitted on earlier
weeks only, and judged on its own leads. The constants in calfair.calibration were chosen on seeds
0 to 5 and on models fitted to the first 20% and 40% of the public data; none is used here.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

from benchmarks import scored
from calfair.calibration.calibrator import Calibrator, scale_odds
from calfair.calibration.holdout import first_day
from calfair.calibration.refit import refit
from calfair.config.model import Calibration
from calfair.metrics.quality import ece, log_loss

SEEDS = range(1000, 1012)
TRAINING_SHARES = (0.15, 0.3)
SIZES = (571, 5_000)
BELOW_ISOTONIC_AT_571 = {"generated": 0.40, "bank": 0.04, "hotel": 0.06}
PAPERS_TRAINING_LEADS = 2_282
LARGE_COUNTRY = 2_000


def stream(leads: scored.Leads, training: int) -> pd.DataFrame:
    """The leads after the first `training`, with the raw probability of a model fitted on those."""
    model, _ = scored.fit(leads.rows(slice(training)))
    later = leads.rows(slice(training, None))
    raw = expit(model.margins(later.table))
    return pd.DataFrame(
        {"raw": raw, "label": later.labels, "group": later.groups, "week": later.week}
    )


def weeks(leads: pd.DataFrame, size: int) -> Iterator[tuple[int, int]]:
    """Each week's first and last position, from the first week with `size` leads before it."""
    starts = np.flatnonzero(np.diff(leads["week"], prepend=-1))
    starts = starts[starts >= size]
    return zip(starts, [*starts[1:], len(leads)], strict=True)


def plain_isotonic(leads: pd.DataFrame, size: int) -> np.ndarray:
    raw, labels = leads["raw"].to_numpy(), leads["label"].to_numpy()
    served = raw.copy()
    for start, end in weeks(leads, size):
        holdout = slice(start - size, start)
        fitted = IsotonicRegression(out_of_bounds="clip").fit(raw[holdout], labels[holdout])
        served[start:end] = fitted.predict(raw[start:end])
    return served


def guarded(leads: pd.DataFrame, size: int, *, by_group: bool = False) -> np.ndarray:
    settings = Calibration(holdout="36500d", max_leads=size, by_group=by_group)
    labels, served = leads["label"].to_numpy(), leads["raw"].to_numpy(copy=True)
    live = Calibrator.identity()
    for start, end in weeks(leads, size):
        # Each lead stands for a day, so that the hold-out has exactly `size` before it is widened.
        days = np.arange(start)
        first = first_day(
            days, np.ones(start), labels[:start], last_day=start - 1, settings=settings
        )
        holdout = leads[first:start].assign(probability=served[first:start])
        live = refit(holdout, live=live, settings=settings)[1] or live
        served[start:end] = live.apply(served[start:end], leads["group"][start:end])
    return served


def judged(leads: pd.DataFrame, size: int) -> slice:
    return slice(next(weeks(leads, size))[0], None)


def losses(leads: pd.DataFrame, size: int) -> dict[str, float]:
    ways = {
        "none": leads["raw"].to_numpy(),
        "isotonic": plain_isotonic(leads, size),
        "calfair": guarded(leads, size),
        "by group": guarded(leads, size, by_group=True),
    }
    rows = judged(leads, size)
    return {way: log_loss(served[rows], leads["label"][rows]) for way, served in ways.items()}


def show_losses(name: str, streams: list[pd.DataFrame], size: int) -> None:
    runs = pd.DataFrame([losses(leads, size) for leads in streams])
    mean, better = runs.mean(), runs[["none", "isotonic"]].min(axis=1)
    below, wanted = 1 - mean["calfair"] / mean["isotonic"], BELOW_ISOTONIC_AT_571[name]
    target = f" (target {wanted:.0%} {_met(below >= wanted)})" if size == 571 else ""
    print(
        f"{name:<10}{size:>6,}  " + "  ".join(f"{way} {loss:.4f}" for way, loss in mean.items()),
        f" below isotonic by {below:.1%}{target};",
        f"at or below the better of the two in {(runs['calfair'] <= better).sum()} of {len(runs)}",
        flush=True,
    )


def worst_country(leads: pd.DataFrame, country: str, factor: float) -> list[float]:
    """The highest ECE among large countries, without and with the group-aware layer."""
    leads = leads.assign(
        raw=scale_odds(leads["raw"], np.where(leads["group"] == country, factor, 1))
    )
    worst = []
    for by_group in (False, True):
        served = leads.assign(served=guarded(leads, 5_000, by_group=by_group))[judged(leads, 5_000)]
        large = [rows for _, rows in served.groupby("group") if len(rows) >= LARGE_COUNTRY]
        worst.append(max(ece(rows["served"], rows["label"]) for rows in large))
    return worst


def show_worst_country(streams: list[pd.DataFrame], country: str, factor: float) -> None:
    common, aware = np.mean([worst_country(leads, country, factor) for leads in streams], axis=0)
    print(
        f"hotel, odds of {country} × {factor:g}: worst country's ECE {common:.4f}, by group "
        f"{aware:.4f}, {aware / common:.2f} of it (target 0.5 {_met(aware <= common / 2)})",
        flush=True,
    )


def _met(met: bool) -> str:
    return "met" if met else "MISSED"


def main() -> None:
    streams = {
        "generated": [
            stream(scored.generated(25_000, seed), PAPERS_TRAINING_LEADS) for seed in SEEDS
        ]
    }
    for name, leads in {"bank": scored.bank(), "hotel": scored.hotel()}.items():
        streams[name] = [stream(leads, int(share * len(leads.labels))) for share in TRAINING_SHARES]
    print("Mean log loss on each week's new leads, by data set and hold-out size")
    for name, each in streams.items():
        for size in SIZES:
            show_losses(name, each, size)
    for country in ("PRT", "GBR"):
        for factor in (2, 0.5):
            show_worst_country(streams["hotel"], country, factor)


if __name__ == "__main__":
    main()
