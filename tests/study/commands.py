"""The commands, run as a user runs them, and tables to run them on."""

import json

import numpy as np
import pandas as pd
from scipy.special import expit
from typer.testing import CliRunner

from calfair.cli.app import app
from calfair.config.model import ModelSettings
from calfair.models.loading import load_model
from calfair.study import bootstrap, mitigate
from calfair.study.recipes import RECIPES

HOSTILE = "<script>alert(1)</script> [red]\x1b[2J"


def calfair(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def selected_by(folder, leads):
    model = load_model(ModelSettings(path=str(folder)))
    return expit(model.margins(leads)) >= model.cut


def confusion(groups, labels, selected):
    cells = np.where(selected, np.where(labels, "tp", "fp"), np.where(labels, "fn", "tn"))
    table = pd.crosstab(np.asarray(groups), cells)
    return table.reindex(columns=["tp", "fp", "fn", "tn"], fill_value=0).to_dict("index")


def reported(assessment):
    cells = ("tp", "fp", "fn", "tn")
    return {g["group"]: {cell: g[cell] for cell in cells} for g in assessment["groups"]}


def try_only(monkeypatch, *methods):
    """A quick comparison: these remedies, and fewer draws."""
    monkeypatch.setattr(mitigate, "RECIPES", [r for r in RECIPES if r.method in ("none", *methods)])
    monkeypatch.setattr(bootstrap, "DRAWS", 100)
