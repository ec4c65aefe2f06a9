"""Remedies on COMPAS's two largest groups, over several splits, beside fairlearn.

python -m benchmarks.remedies [SPLITS]
"""

import sys
from collections.abc import Iterator

import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.ensemble import VotingClassifier

import calfair
from benchmarks.harness import DATA
from calfair.study.mitigate import HELD_OUT, Question, mitigate
from calfair.study.recipes import learner_named
from calfair.study.table import Table, read

GROUPS = ["African-American", "Caucasian"]

Row = tuple[str, bool, float, float]


def one_split(table: Table, seed: int) -> Iterator[Row]:
    """Method, whether it uses race, total loss and accuracy. All share the held-out rows."""
    result, _ = mitigate(table, Question(seed=seed, performance="accuracy"))
    named = [(each.method, each) for each in result.candidates]
    for role in ("best", "recommended"):
        named.append((f"calfair's {role}", result.candidate(getattr(result, role) or "none")))
    for name, each in named:
        yield name, each.uses_attribute, each.total_loss, each.accuracy
    for constraint in ("demographic_parity", "equalized_odds"):
        yield f"fairlearn, {constraint}", True, *fairlearn(table, result.learner, constraint, seed)


def fairlearn(table: Table, learner: str, constraint: str, seed: int) -> tuple[float, float]:
    train, test = table.split(HELD_OUT, seed)
    layout = train.layout()
    # fairlearn 0.15 fails on XGBoost's float32 probabilities. A vote of one widens them.
    model = VotingClassifier([("only", learner_named(learner, seed))], voting="soft", weights=[1.0])
    optimizer = ThresholdOptimizer(estimator=model, constraints=constraint)
    optimizer.fit(layout.matrix(train.leads), train.labels, sensitive_features=train.groups)
    selected = optimizer.predict(
        layout.matrix(test.leads), sensitive_features=test.groups, random_state=seed
    )
    rows = pd.DataFrame({"race": test.groups, "y": test.labels, "selected": selected})
    audit = calfair.audit(rows, group="race", outcome="y", decision="selected")
    return audit.total_loss, audit.overall["accuracy"].value


def main(splits: int) -> None:
    table = read(DATA / "compas.csv", group="race", outcome="two_year_recid", only=GROUPS)
    rows = pd.DataFrame(
        [(seed, *row) for seed in range(splits) for row in one_split(table, seed)],
        columns=["split", "method", "uses_race", "total_loss", "accuracy"],
    )
    baseline = rows[rows["method"] == "none"].set_index("split").loc[rows["split"]].reset_index()
    rows["share_left"] = rows["total_loss"] / baseline["total_loss"]
    rows["cost"] = 100 * (baseline["accuracy"] - rows["accuracy"])
    rows["met"] = (rows["share_left"] <= 0.5) & (rows["cost"] <= 3)
    summary = rows.groupby("method").agg(
        uses_race=("uses_race", "all"),
        total_loss=("total_loss", "mean"),
        share_left=("share_left", "mean"),
        accuracy=("accuracy", "mean"),
        cost=("cost", "mean"),
        worst_cost=("cost", "max"),
        met=("met", "sum"),
    )
    print(f"Means of {splits} splits. `met`: splits with half the loss for at most 3 points.")
    print(summary.sort_values("total_loss").round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
