"""The peers' side of `benchmarks.audit`. It runs in their environment and prints JSON."""

import json
import sys
import warnings

import pandas as pd

from benchmarks.harness import best_of

THRESHOLD = 0.2
REPEATS = 9
"""Of a job in a frame, on both sides."""
RESAMPLES, TIMED_RESAMPLES = 1_000, 3


def aequitas(file: str, reference: str) -> dict:
    from aequitas.bias import Bias
    from aequitas.group import Group

    names = {"selected": "score", "won": "label_value", "country": "country"}
    leads = pd.read_parquet(file, columns=list(names)).rename(columns=names)

    def job() -> pd.DataFrame:
        table, _ = Group().get_crosstabs(leads)
        return Bias().get_disparity_predefined_groups(table, leads, {"country": reference})

    seconds, table = best_of(job, REPEATS)
    ratios = table.set_index("attribute_value")["precision_disparity"]
    return {"seconds": seconds, "ppv_ratio": ratios.to_dict()}


def dalex(file: str, reference: str) -> dict:
    from dalex.fairness import GroupFairnessClassification

    leads = pd.read_parquet(file)
    arrays = [leads[name].to_numpy() for name in ("won", "score")]
    groups = leads["country"].to_numpy(str)
    seconds, check = best_of(
        lambda: GroupFairnessClassification(*arrays, groups, reference, "model", cutoff=THRESHOLD),
        REPEATS,
    )
    return {"seconds": seconds, "ppv_ratio": check.result["PPV"].to_dict()}


def fairlearn(file: str, reference: str) -> dict:
    """Only the five rates of total loss. The full count of resamples is extrapolated."""
    from fairlearn import metrics as fair
    from sklearn.metrics import accuracy_score, precision_score

    leads = pd.read_parquet(file)
    rates = [precision_score, accuracy_score, fair.selection_rate]
    rates += [fair.true_positive_rate, fair.false_positive_rate]

    def job(**bootstrap: object) -> pd.DataFrame:
        return fair.MetricFrame(
            metrics={rate.__name__: rate for rate in rates},
            y_true=leads["won"],
            y_pred=leads["selected"],
            sensitive_features=leads["country"],
            **bootstrap,
        ).by_group

    plain, table = best_of(job, 2)
    timed, _ = best_of(lambda: job(n_boot=TIMED_RESAMPLES, ci_quantiles=[0.025, 0.975]), 1)
    ppv = table["precision_score"]
    seconds = plain + (timed - plain) * RESAMPLES / TIMED_RESAMPLES
    return {"seconds": seconds, "ppv_ratio": (ppv / ppv[reference]).to_dict()}


def evidently(file: str, page: str) -> dict:
    """Its classification report, which has no table by group. The caller times the process."""
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.presets import ClassificationPreset

    task = BinaryClassification(target="won", prediction_probas="score")
    definition = DataDefinition(classification=[task], categorical_columns=["country"])
    leads = pd.read_csv(file, keep_default_na=False)
    report = Report([ClassificationPreset(probas_threshold=THRESHOLD)])
    snapshot = report.run(Dataset.from_pandas(leads, data_definition=definition))
    snapshot.save_html(page)
    found = snapshot.dict()["metrics"]
    return {"ppv": next(m["value"] for m in found if m["metric_name"].startswith("Precision("))}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer = {job.__name__: job for job in (aequitas, dalex, fairlearn, evidently)}[sys.argv[1]]
    print(json.dumps(peer(*sys.argv[2:])))
