import json
import pickle
from datetime import UTC, datetime
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
import skops.io
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

from calfair.config.model import Feature, ModelSettings
from calfair.errors import ModelError
from calfair.models.layout import Layout
from calfair.models.loading import from_estimator, load_model
from tests.models.fitted import DUMMIES, LEADS, NATIVE, WON, from_country, load, pipeline

FEATURES = {"visits": Feature(encoding="number"), "country": Feature(encoding="category")}
OWN = {
    "xgboost": lambda: XGBClassifier(n_estimators=5, enable_categorical=True).fit(NATIVE, WON),
    "lightgbm": lambda: LGBMClassifier(n_estimators=5, verbose=-1).fit(DUMMIES, WON),
    "pipeline": lambda: pipeline(LogisticRegression()),
}


def at(path, **settings):
    return load_model(ModelSettings(path=str(path), **settings), attributes=["country"])


def halve(values):
    return values / 2


@pytest.mark.parametrize("kind", OWN)
def test_a_saved_copy_of_a_pickle_is_the_same_model_and_no_pickle(kind, tmp_path):
    (tmp_path / "own.pkl").write_bytes(pickle.dumps(OWN[kind]()))
    model = at(tmp_path / "own.pkl", allow_pickle=True, trained_through="2025-03-01")
    model = model.with_background(LEADS)
    model.save(tmp_path / "copy")

    copy = at(tmp_path / "copy", features={"other": "number"}, trained_through="2026-01-01")

    assert copy.version == model.version == at(tmp_path / "own.pkl", allow_pickle=True).version
    assert copy.trained_through == datetime(2025, 3, 1, tzinfo=UTC)
    assert np.array_equal(copy.margins(LEADS), model.margins(LEADS))
    assert np.allclose(copy.contributions(LEADS[:9]), model.contributions(LEADS)[:9])


def test_a_pickle_is_not_opened_without_consent(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "own.joblib").write_bytes(pickle.dumps(Touches()))
    with pytest.raises(ModelError, match="allow_pickle"):
        at(tmp_path / "own.joblib")
    assert not (tmp_path / "ran").exists()


def test_own_code_in_a_skops_file_needs_the_same_consent(tmp_path):
    own = pipeline(FunctionTransformer(halve), LogisticRegression())
    with pytest.raises(ModelError, match=r"halve.*allow_pickle"):
        load(own, tmp_path)
    model = load(own, tmp_path, allow_pickle=True)
    assert model.margins(LEADS) == pytest.approx(own.decision_function(LEADS))


@pytest.mark.parametrize(
    "name", ["m.json", "m.ubj", "m.txt", "m.skops", "m.cbm", "m.pkl", "m.onnx"]
)
@pytest.mark.parametrize("content", [b"", b"{not a model"])
def test_a_damaged_file_gets_a_one_line_message(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=f"Cannot load the model at .*{name}: .+") as raised:
        at(tmp_path / name, allow_pickle=True)
    assert "\n" not in str(raised.value)


def test_a_missing_model_points_to_train(tmp_path):
    with pytest.raises(ModelError, match="calfair train"):
        at(tmp_path / "model")


def test_a_folder_from_a_newer_release_is_refused(tmp_path):
    load(OWN["xgboost"](), tmp_path).save(tmp_path / "m")
    manifest = tmp_path / "m" / "calfair.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    with pytest.raises(ModelError, match="newer calfair"):
        at(tmp_path / "m")


def test_a_declared_feature_that_the_model_lacks_is_an_error(tmp_path):
    with pytest.raises(ModelError, match=r"declares vists.*inputs are: visits"):
        load(OWN["lightgbm"](), tmp_path, features={"vists": "number"})


def test_a_column_can_feed_an_input_of_another_name(tmp_path):
    own = OWN["lightgbm"]()
    plain = load(own, tmp_path)
    model = load(own, tmp_path, features={"projects": {"encoding": "count", "input": "logins"}})
    renamed = LEADS.rename(columns={"logins": "projects"})
    assert np.array_equal(model.margins(renamed), plain.margins(LEADS))
    assert model.version != plain.version


def test_a_model_without_names_takes_the_declared_order(tmp_path):
    own = XGBClassifier(n_estimators=5).fit(DUMMIES.to_numpy(float), WON)
    with pytest.raises(ModelError, match="6 inputs with no names"):
        load(own, tmp_path)
    country = {"encoding": "category", "categories": sorted(LEADS.country.unique())}
    model = load(
        own, tmp_path, features={"visits": "number", "logins": "number", "country": country}
    )
    assert model.margins(LEADS) == pytest.approx(own.predict(DUMMIES.values, output_margin=True))


@pytest.mark.parametrize(
    "estimator",
    [XGBClassifier(n_estimators=5), LogisticRegression(), RandomForestClassifier(5, max_depth=3)],
)
def test_an_estimator_fitted_on_a_layout_is_saved_as_a_folder(estimator, tmp_path):
    layout = Layout.learn(LEADS, FEATURES)
    estimator.fit(layout.matrix(LEADS), WON)
    from_estimator(estimator, layout.features, LEADS, cut=0.3).save(tmp_path / "m")
    model = at(tmp_path / "m")
    expected = estimator.predict_proba(layout.matrix(LEADS))[:, 1]
    known = [model.margins(from_country(country)) for country in LEADS.country.unique()]
    assert model.cut == 0.3
    assert expit(model.margins(LEADS)) == pytest.approx(expected, abs=1e-6)
    assert model.margins(from_country("Brazil")) == pytest.approx(np.mean(known, axis=0))
    assert model.margins(LEADS[:0]).shape == (0,)
    assert model.contributions(LEADS[:0]).shape == (0, 2)


def test_a_failed_save_leaves_the_old_model_whole(tmp_path, monkeypatch):
    old, new = (load(OWN[kind](), tmp_path) for kind in ("xgboost", "lightgbm"))
    old.save(tmp_path / "models" / "m")
    write = Path.write_bytes

    def disk_fills(path, content):
        if path.name == "calfair.json":
            raise OSError(28, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch, pytest.raises(ModelError, match="No space left"):
        patch.setattr(Path, "write_bytes", disk_fills)
        new.save(tmp_path / "models" / "m")
    assert at(tmp_path / "models" / "m").version == old.version
    new.save(tmp_path / "models" / "m")
    assert at(tmp_path / "models" / "m").version == new.version
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["m"]


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    model = load(OWN["xgboost"](), tmp_path)
    with pytest.raises(ModelError, match="left as it is"):
        model.save(tmp_path)
    assert (tmp_path / "own.json").exists()


def test_a_number_named_like_a_one_hot_column_is_read_as_a_number(tmp_path):
    own = XGBClassifier(n_estimators=5).fit(DUMMIES.rename(columns={"visits": "country_gdp"}), WON)
    features = load(own, tmp_path).features
    assert features["country_gdp"].encoding == "number"
    assert features["country"].categories == sorted(LEADS.country.unique())


def test_classes_that_do_not_say_which_is_a_win_are_refused(tmp_path):
    own = LogisticRegression().fit(DUMMIES, np.where(WON, "converted", "lost"))
    with pytest.raises(ModelError, match="classes are converted, lost"):
        load(own, tmp_path)


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm"])
def test_a_file_that_is_still_being_copied_is_refused(kind, tmp_path):
    load(OWN[kind](), tmp_path)
    (file,) = tmp_path.glob("own.*")
    content = file.read_bytes()
    for share in (0.1, 0.4, 0.7, 0.99):
        file.write_bytes(content[: int(share * len(content))])
        with pytest.raises(ModelError, match="Cannot load"):
            at(file)


def saved_by_another_version(own, file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.2.3")
        (skops.io if file.suffix == ".skops" else joblib).dump(own, file)
    return f"saved by scikit-learn 1.2.3, and {sklearn.__version__} is installed"


@pytest.mark.parametrize("name", ["m.pkl", "m.skops"])
def test_a_model_of_another_scikit_learn_version_names_both(name, tmp_path, monkeypatch):
    own, file = pipeline(LogisticRegression()), tmp_path / name
    both = saved_by_another_version(own, file, monkeypatch)
    assert both in at(file, allow_pickle=True).mismatch
    del own[-1].coef_
    saved_by_another_version(own, file, monkeypatch)
    with pytest.raises(ModelError, match=f"Cannot load.*coef_.*{both}"):
        at(file, allow_pickle=True)
    assert load(pipeline(LogisticRegression()), tmp_path).mismatch == ""


def test_a_pickle_of_a_class_that_is_gone_names_both_versions(tmp_path, monkeypatch):
    both = saved_by_another_version(OWN["pipeline"](), tmp_path / "m.pkl", monkeypatch)
    monkeypatch.delattr("sklearn.pipeline.Pipeline")
    with pytest.raises(ModelError, match=both):
        at(tmp_path / "m.pkl", allow_pickle=True)
