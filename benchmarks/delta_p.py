"""The ΔP tables of 100,000 leads, beside shap and woodelf explaining every row.

calfair explains every false positive and false negative, and a seeded sample of the rest for
influence. Every side's time includes scoring. shap's time is in proportion to its rows, so it is
measured on every 50th lead. Last, calibrated trees are timed beside the trees inside them.
"""

import numpy as np
import pandas as pd
import shap
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from woodelf import WoodelfExplainer
from xgboost import XGBClassifier

from benchmarks import scored
from benchmarks.harness import best_of, show_ratio
from calfair.calibration.cut import best_cut
from calfair.calibration.fitting import fit_calibrator
from calfair.metrics.assess import assess
from calfair.metrics.tally import tally
from calfair.models.layout import Layout
from calfair.models.loading import from_estimator
from calfair.results.assessment import Assessment
from calfair.scoring.delta_p import delta_p
from calfair.scoring.sampling import sample_weights

LEADS, TRAINING, HOLDOUT = 100_000, 15_000, 4_000
SHAP_STRIDE = 50


class Job:
    def __init__(self, leads: scored.Leads) -> None:
        order = np.random.default_rng(0).permutation(len(leads.labels))
        training, holdout, rest = np.split(order, [TRAINING, TRAINING + HOLDOUT])
        self.model, self.trees = scored.fit(leads.rows(training))
        held, self.leads = leads.rows(holdout), leads.rows(rest[:LEADS])
        raw = expit(self.model.margins(held.table))
        self.calibrator = fit_calibrator("isotonic", raw, held.labels)
        self.explainer = shap.TreeExplainer(self.trees)
        self.cut = best_cut(self.calibrator.apply(raw), held.labels)

    def served(self, margin: np.ndarray) -> np.ndarray:
        return self.calibrator.apply(expit(margin))

    def calfair(self) -> tuple[Assessment, int]:
        """The tables, and how many leads were explained. The model is parsed anew, as in a run."""
        leads = self.leads
        model = from_estimator(self.trees, self.model.features, leads.table)
        margin = model.margins(leads.table)
        rows = self.scored_rows(margin)
        uniform = np.random.default_rng(1).random(len(rows))
        rows["weight"] = sample_weights(
            rows["group"], rows["probability"], rows["selected"], uniform
        )
        wanted = (rows["weight"] > 0) | (rows["selected"] != rows["label"])
        phi = model.contributions(leads.table[wanted])
        return self.tables(rows, margin[wanted], phi), len(phi)

    def woodelf(self) -> Assessment:
        matrix = self.model.layout.matrix(self.leads.table)
        margin = self.trees.predict(matrix, output_margin=True).astype(float)
        frame = pd.DataFrame(matrix.astype(np.float32, order="F")).rename(columns=str)
        values = WoodelfExplainer(self.trees).shap_values(frame, verbose=False)
        return self.tables(self.scored_rows(margin).assign(weight=1.0), margin, self.summed(values))

    def shap(self) -> pd.DataFrame:
        matrix = self.model.layout.matrix(self.leads.table[::SHAP_STRIDE])
        return self.summed(self.explainer.shap_values(matrix, check_additivity=False))

    def summed(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.model.layout.by_feature(values), columns=list(self.model.features))

    def scored_rows(self, margin: np.ndarray) -> pd.DataFrame:
        probability = self.served(margin)
        return pd.DataFrame(
            {
                "group": self.leads.groups,
                "label": self.leads.labels,
                "raw": expit(margin),
                "probability": probability,
                "selected": (probability >= self.cut).astype(int),
            }
        )

    def tables(self, rows: pd.DataFrame, margin: np.ndarray, phi: pd.DataFrame) -> Assessment:
        for prefix, scale in (("dp", self.served), ("dp_raw", expit)):
            change = pd.DataFrame(delta_p(margin, phi, scale), phi.index, phi.columns)
            rows = rows.join(change.add_prefix(f"{prefix}:").assign(**{prefix: change["country"]}))
        return assess(tally(rows), attribute="country")


def means(tables: Assessment) -> np.ndarray:
    errors = [side for each in tables.delta_p.values() for _, side in each]
    return np.array([[side.raw.value, side.calibrated.value] for side in errors])


def gap_to_shap(job: Job, theirs: pd.DataFrame) -> float:
    table = job.leads.table[::SHAP_STRIDE]
    margin, ours = job.model.margins(table), job.model.contributions(table)
    return np.abs(delta_p(margin, ours, expit) - delta_p(margin, theirs, expit)).max()


def show_sampling(sampled: Assessment, exact: Assessment) -> None:
    truth = {group.group: group.metrics["influence"].value for group in exact.groups}
    pairs = [(group.metrics["influence"], truth[group.group]) for group in sampled.groups]
    drawn = [(ours, true) for ours, true in pairs if ours.high - ours.low > 0]
    inside = sum(ours.low <= true <= ours.high for ours, true in drawn)
    worst = max(abs(ours.value / true - 1) for ours, true in pairs)
    print(
        f"  influence: off by at most {worst:.1%}; the exact value is in the 95% interval for "
        f"{inside} of the {len(drawn)} groups that were sampled"
    )


def compare(name: str, leads: scored.Leads) -> None:
    job = Job(leads)
    ours, (tables, explained) = best_of(job.calfair)
    by_woodelf, exact = best_of(job.woodelf, 1)
    by_shap, phi = best_of(job.shap, 1)
    gaps = np.abs(means(tables) - means(exact)).max(), gap_to_shap(job, phi)
    if max(gaps) > 1e-5:
        raise SystemExit(f"{name}: ΔP differs from woodelf's and shap's by {gaps}")
    title = f"ΔP tables, {name}, {explained:,} of {LEADS:,} explained"
    show_ratio(title, ours, "shap", by_shap * SHAP_STRIDE, 30)
    show_ratio(title, ours, "woodelf", by_woodelf, 4)
    print(f"  largest gap: {gaps[0]:.0e} to woodelf's tables, {gaps[1]:.0e} to shap's ΔP of a lead")
    show_sampling(tables, exact)


def compare_calibrated(leads: scored.Leads, explained: int) -> None:
    """Score and explain with `CalibratedClassifierCV`, and with each of its folds' trees alone."""
    training, table = leads.rows(np.arange(TRAINING)), leads.table[-explained:]
    layout = Layout.learn(training.table, scored.fit(leads.rows(np.arange(500)))[0].features)
    trees = XGBClassifier(n_estimators=100, max_depth=4)
    own = CalibratedClassifierCV(trees, method="isotonic", cv=5)
    own.fit(layout.matrix(training.table), training.labels)

    def seconds(*estimators: object) -> float:
        models = [from_estimator(each, layout.features, table) for each in estimators]
        return best_of(lambda: [(m.margins(table), m.contributions(table)) for m in models], 3)[0]

    whole, inside = seconds(own), seconds(*(f.estimator for f in own.calibrated_classifiers_))
    print(
        f"Calibrated trees, {explained:,} leads: {whole:.2f} s, which is {whole / inside:.2f} "
        f"times the {inside:.2f} s of the trees inside"
    )
    if whole > 2 * inside:
        raise SystemExit("Calibrated trees took more than twice as long as the trees inside.")


if __name__ == "__main__":
    compare("generated", scored.generated(LEADS + TRAINING + HOLDOUT, seed=1000))
    compare("hotel", scored.hotel())
    for count in (1_200, 10_000):
        compare_calibrated(scored.generated(TRAINING + count, seed=1000), count)
