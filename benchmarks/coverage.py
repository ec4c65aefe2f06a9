"""How often the 95% intervals hold the truth, on generated data: python -m benchmarks.coverage"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import calfair
from calfair.auditing.individual import compare_neighbours
from calfair.metrics.influence import compare_influence, influence_terms
from calfair.metrics.rates import RATES, confusion, rates
from calfair.metrics.ratios import LOSS_RATES, compare, verdicts
from calfair.scoring.sampling import sample_weights

TRIALS = 4_000
REFERENCE_SELECTED = 200


def covered(truth: float, low: np.ndarray, high: np.ndarray) -> float:
    """Of the trials in which the interval is defined."""
    defined = ~np.isnan(low)
    return float(((low <= truth) & (truth <= high))[defined].mean())


def ppv_case(rng: np.random.Generator, selected: int, base: float, ratio: float) -> list[float]:
    """The coverage of PPV and of its ratio, and how often the verdict is `breach`."""
    sizes = np.array([REFERENCE_SELECTED, selected])
    wins = rng.binomial(sizes, [base, base * ratio], (TRIALS, 2))
    distinct, trial = np.unique(wins, axis=0, return_inverse=True)
    found = compare(confusion(distinct, sizes - distinct, 0 * distinct, 0 * distinct), 0)
    own = found._make(part[trial, 1, RATES.index("ppv")] for part in found)
    return [
        covered(base * ratio, own.low, own.high),
        covered(ratio, own.ratio_low, own.ratio_high),
        (verdicts(own.ratio, own.ratio_low, own.ratio_high, 0.8) == "breach").mean(),
    ]


def every_rate(rng: np.random.Generator, leads: int, bunch: float, corrected: bool) -> np.ndarray:
    """Each rate's ratio coverage, where 10% are selected and bunches share decision and outcome."""
    chances = np.array([[0.06, 0.04, 0.03, 0.87], [0.04, 0.06, 0.04, 0.86]])
    truth = rates(confusion(*chances.T)).value
    bunches = rng.multinomial(
        np.round(np.array([2000, leads]) / bunch).astype(int), chances, (TRIALS, 2)
    )
    owner = np.repeat(np.arange(bunches.size), bunches.ravel())
    sizes = rng.geometric(1 / bunch, len(owner))
    cells, squares = (
        confusion(*np.bincount(owner, part, bunches.size).reshape(-1, 2, 4).transpose(2, 0, 1))
        for part in (sizes, sizes**2)
    )
    found = compare(cells, 0, squares if corrected else None)
    ends = zip(truth[1] / truth[0], found.ratio_low[:, 1].T, found.ratio_high[:, 1].T, strict=True)
    return np.array([covered(*each) for each in ends])


def influence_case(rng: np.random.Generator, trials: int = 400) -> tuple[float, float, float]:
    """Coverage, the interval's median half-width and the share explained, for 100,000 leads."""
    groups = rng.choice(6, 100_000, p=[0.4, 0.25, 0.15, 0.13, 0.05, 0.02])
    phi = rng.normal(-0.2 * groups, 0.4)
    margin = rng.normal(-5.5, 1.7, len(groups)) + phi
    probability, without = expit(margin), expit(margin - phi)
    value = np.bincount(groups, probability) / np.bincount(groups, without)
    hits, widths, shares = [], [], []
    for _ in range(trials):
        weight = sample_weights(groups, probability, probability > 0.2, rng.random(len(groups)))
        drawn = weight > 0
        terms = influence_terms(probability[drawn], (probability - without)[drawn], weight[drawn])
        found = compare_influence(np.array([np.bincount(groups[drawn], t) for t in terms]).T, 0)
        low, high = found.ratio_low[1:, 0], found.ratio_high[1:, 0]
        hits.append(covered(value[1:] / value[0], low, high))
        widths.append(np.sqrt(high / low) - 1)
        shares.append(drawn.mean())
    return np.mean(hits), np.median(widths), np.mean(shares)


def neighbours_case(rng: np.random.Generator, trials: int = 400) -> float:
    """How often the gap's interval holds 0, where decisions follow the features and chance."""
    hits = []
    for _ in range(trials):
        group = (rng.random(1000) < 0.3).astype(int)
        features = pd.DataFrame(rng.normal(0.3 * group[:, None], 1, (1000, 3)))
        selected = (rng.random(1000) < expit(features.sum(axis=1) - 1)).to_numpy(int)
        found = compare_neighbours(features, selected, group, ["a", "b"])
        hits += [own.gap.low <= 0 <= own.gap.high for own in found.groups]
    return float(np.mean(hits))


def false_alerts(rng: np.random.Generator, rows: int, groups: int, trials: int = 200) -> np.ndarray:
    """How often a fair table has a ratio outside the band, a `breach`, and the status `alert`."""
    shares = 1 / np.arange(1, groups + 1) ** 1.5
    found = []
    for _ in range(trials):
        score = rng.beta(0.5, 6, rows)
        group = rng.choice(groups, rows, p=shares / shares.sum())
        table = pd.DataFrame(
            {"group": group, "won": rng.random(rows) < score, "called": score > 0.2}
        )
        result = calfair.audit(table, group="group", outcome="won", decision="called")
        said = {own.metrics[name].verdict for own in result.groups for name in LOSS_RATES}
        found.append([result.fails("outside"), "breach" in said, result.status == "alert"])
    return np.mean(found, axis=0)


def main() -> None:
    rng = np.random.default_rng(2026)
    cases = list(product([0.1, 0.3, 0.6], [0.5, 0.8, 1.0]))
    print("selected  PPV: mean (lowest)  ratio: mean (lowest)  most false breaches")
    for selected in (5, 10, 30, 100, 1000):
        own, ratio, breach = np.array([ppv_case(rng, selected, *case) for case in cases]).T
        false = breach[[true_ratio >= 0.8 for _, true_ratio in cases]].max()
        print(
            f"{selected:8}  {own.mean():.1%} ({own.min():.1%})       "
            f"{ratio.mean():.1%} ({ratio.min():.1%})         {false:.1%}"
        )
    print("\nRatios of all 13 rates: lowest to highest")
    for leads, bunch, corrected in ((50, 1, True), (500, 1, True), (500, 3, False), (500, 3, True)):
        each = every_rate(rng, leads, bunch, corrected)
        how = "" if corrected else ", not corrected"
        print(f"{leads} leads in bunches of {bunch}{how}: {each.min():.1%} to {each.max():.1%}")
    print("\nInfluence ratio: {:.1%}, ±{:.1%}, explaining {:.1%}".format(*influence_case(rng)))
    print(f"Gap to similar leads of other groups: {neighbours_case(rng):.1%}")
    print("\nFair audits: outside the band, a breach, an alert")
    for rows, groups in ((600, 2), (600, 6), (3_000, 6), (10_000, 30), (20_000, 178)):
        print(
            f"{rows} rows, {groups} groups:", *map("{:.1%}".format, false_alerts(rng, rows, groups))
        )


if __name__ == "__main__":
    main()
