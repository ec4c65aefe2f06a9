"""Evidence, from rows that a candidate has not seen, that it would do harm."""

import numpy as np

from calfair.calibration.fitting import Leads
from calfair.metrics.quality import log_losses
from calfair.metrics.rates import RATES, confusion
from calfair.metrics.ratios import Comparison, choose_reference, compare, verdicts

_LIKELIHOOD_RATIO = 20
_STANDARD_ERRORS = 2
_PPV = RATES.index("ppv")


def is_worse(
    candidate: np.ndarray, other: np.ndarray, labels: np.ndarray, block: np.ndarray
) -> bool:
    """Whether the candidate's log loss is higher by more than chance.

    The summed difference is a log likelihood ratio, which holds however few the wins. It takes
    leads to be independent, so the spread between blocks of leads has to agree.
    """
    extra = log_losses(candidate, labels) - log_losses(other, labels)
    by_block = np.bincount(block, extra)[np.bincount(block) > 0]
    standard_error = by_block.std() * np.sqrt(len(by_block))
    return bool(extra.sum() > max(np.log(_LIKELIHOOD_RATIO), _STANDARD_ERRORS * standard_error))


def new_breach(
    leads: Leads, before: np.ndarray, after: np.ndarray, *, band: float, reference: str | None
) -> str | None:
    """Describe a PPV breach that selecting `after` has and selecting `before` has not.

    A ratio that was as far out already, only on less evidence, is no new breach.
    """
    if np.array_equal(before, after):
        return None
    new = _compare(leads, after, reference)
    if not (breached := _breached(new, band)).any():
        return None
    old = _compare(leads, before, reference)
    ratio, low, high = new.ratio[:, _PPV], new.ratio_low[:, _PPV], new.ratio_high[:, _PPV]
    was = old.ratio[:, _PPV]
    opened = breached & ~_breached(old, band) & np.where(high < 1, was > high, was < low)
    if not opened.any():
        return None
    group = int(opened.argmax())
    change = f"from {was[group]:.2f} to {ratio[group]:.2f}"
    return f"it would open a breach: the PPV ratio of {leads.names[group]} would go {change}"


def _compare(leads: Leads, selected: np.ndarray, reference: str | None) -> Comparison:
    cell = leads.group * 4 + selected * 2 + leads.labels.astype(np.intp)
    counts = np.bincount(cell, minlength=4 * len(leads.names)).reshape(-1, 4)
    tn, fn, fp, tp = counts.T
    _, position = choose_reference(leads.names, counts.sum(axis=1), reference)
    return compare(confusion(tp, fp, fn, tn), position)


def _breached(table: Comparison, band: float) -> np.ndarray:
    ends = (table.ratio[:, _PPV], table.ratio_low[:, _PPV], table.ratio_high[:, _PPV])
    return verdicts(*ends, band) == "breach"
