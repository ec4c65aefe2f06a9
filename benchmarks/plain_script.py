"""One period's monitoring as a plain script: the peer of a whole run. It gives no intervals."""

import json
import sys

import great_expectations as gx
import numpy as np
import pandas as pd
import shap
import xgboost
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss, precision_score


def validate(leads: pd.DataFrame) -> None:
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("leads")
    whole = source.add_dataframe_asset("leads").add_batch_definition_whole_dataframe("all")
    suite = gx.ExpectationSuite("leads")
    for column in ("lead_id", "created_at"):
        suite.add_expectation(gx.expectations.ExpectColumnValuesToNotBeNull(column=column))
    suite.add_expectation(
        gx.expectations.ExpectColumnValuesToBeInSet(column="collaboration", value_set=[0, 1])
    )
    if not whole.get_batch({"dataframe": leads}).validate(suite).success:
        sys.exit("The leads are invalid.")


def main(path: str, model_file: str, threshold: float) -> None:
    leads = pd.read_csv(path)
    validate(leads)
    model = xgboost.Booster(model_file=model_file)
    features = pd.get_dummies(leads, columns=["country"], dtype=float)[model.feature_names]
    margin = model.predict(xgboost.DMatrix(features), output_margin=True)
    won, raw = leads["collaboration"].fillna(0).astype(int), expit(margin.astype(float))
    selected = raw >= threshold
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(raw, won)
    phi = shap.TreeExplainer(model).shap_values(features)
    of_country = phi[:, features.columns.str.startswith("country")].sum(axis=1)
    delta_p = pd.Series(raw - expit(margin - of_country))[selected & (won == 0)]
    rates = {"ppv": precision_score, "tpr": true_positive_rate, "fpr": false_positive_rate}
    table = MetricFrame(
        metrics=rates | {"selection_rate": selection_rate},
        y_true=won,
        y_pred=selected.astype(int),
        sensitive_features=leads["country"],
    ).by_group.assign(delta_p=delta_p.groupby(leads["country"]).mean())
    brier = [brier_score_loss(won, each) for each in (raw, np.clip(isotonic.predict(raw), 0, 1))]
    print(json.dumps({"groups": table.to_dict("index"), "brier": brier}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
