"""MLflow folders, and a registry in a local SQLite file."""

import os
from importlib import import_module

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

from calfair.config.model import ModelSettings
from calfair.errors import ModelError
from calfair.models.loading import load_model
from tests.models.fitted import (
    LEADS,
    NATIVE,
    WON,
    assert_scores_alike,
    catboost,
    lightgbm,
    pipeline,
    xgboost,
)
from tests.models.monitored import NEW, shop_with

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def save(flavor, own, folder, **options):
    import_module(f"mlflow.{flavor}").save_model(own, str(folder), pip_requirements=[], **options)
    return str(folder)


def at(path, **settings):
    return load_model(ModelSettings(path=path, **settings))


@pytest.mark.parametrize(
    ("flavor", "own", "options"),
    [
        ("sklearn", pipeline(LogisticRegression()), {"serialization_format": "skops"}),
        ("sklearn", pipeline(LogisticRegression()), {"serialization_format": "cloudpickle"}),
        ("xgboost", xgboost(), {}),
        ("xgboost", xgboost(), {"model_format": "xgb"}),
        ("lightgbm", lightgbm(), {"serialization_format": "cloudpickle"}),
        ("catboost", catboost(cat_features=["country"]), {}),
    ],
)
def test_a_folder_scores_as_the_model_in_it(flavor, own, options, tmp_path):
    expected = own.fit(NATIVE, WON).predict_proba(NATIVE)[:, 1]
    path = save(flavor, own, tmp_path / "m", **options)
    if pickled := "cloudpickle" in options.values():
        with pytest.raises(ModelError, match="allow_pickle"):
            at(path)
    assert_scores_alike(at(path, allow_pickle=pickled), LEADS, expected, tmp_path)


def test_a_lightgbm_booster_is_read_from_its_text(tmp_path):
    own = lightgbm().fit(NATIVE, WON)
    model = at(save("lightgbm", own.booster_, tmp_path / "m"))
    assert_scores_alike(model, LEADS, own.predict_proba(NATIVE)[:, 1], tmp_path)


def test_a_model_that_the_store_could_not_open_again_is_refused(tmp_path):
    own = pipeline(FunctionTransformer(lambda x: x / 2), LogisticRegression())
    path = save("sklearn", own, tmp_path / "m", serialization_format="cloudpickle")
    with pytest.raises(ModelError, match=r"lambda.*in a module that can be imported"):
        at(path, allow_pickle=True).files()


def test_a_folder_of_another_flavor_is_refused(tmp_path):
    (tmp_path / "MLmodel").write_text("flavors: {python_function: {}, onnx: {}}")
    with pytest.raises(ModelError, match="flavors are python_function, onnx"):
        at(str(tmp_path))


def test_no_registry_is_made_where_none_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ModelError, match="Set MLFLOW_TRACKING_URI"):
        at("models:/leads@champion")
    assert not list(tmp_path.iterdir())


def test_a_moved_alias_is_a_release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/registry.db")
    registry = import_module("mlflow").MlflowClient()
    registry.create_registered_model("leads")
    first, second = (xgboost(max_depth=depth).fit(NATIVE, WON) for depth in (1, 3))
    for number, own in enumerate((first, second)):
        registry.create_model_version("leads", save("xgboost", own, tmp_path / f"v{number}"))
    shop = shop_with(tmp_path / "shop", "models:/leads@champion", every="50min")
    with pytest.raises(ModelError, match=r"models:/leads@champion.*champion not found"):
        at(shop.monitor.model.path)

    registry.set_registered_model_alias("leads", "champion", "1")
    shop.run(1)
    registry.set_registered_model_alias("leads", "champion", "2")
    shop.run(2)

    leads, table = shop.leads().sort_values("time"), NEW.astype({"country": "category"})
    expected = [*first.predict_proba(table[:201])[:, 1], *second.predict_proba(table[201:])[:, 1]]
    assert leads["raw"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert list(leads["model"].unique()) == [at(f"models:/leads/{n}").version for n in (1, 2)]
