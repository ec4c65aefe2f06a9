"""A model or background that cannot be taken as it is gets the reason, and never a crash."""

import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from calfair.config.model import ModelSettings
from calfair.errors import ModelError
from calfair.models.loading import from_fitted, load_model
from tests.models.fitted import LEADS, NATIVE, WON, lightgbm, load


@pytest.mark.parametrize("end", ["\r\n", " \n"])
def test_a_lightgbm_file_survives_other_line_ends(tmp_path, end):
    own = lightgbm().fit(NATIVE, WON)
    (tmp_path / "own.txt").write_bytes(own.booster_.model_to_string().replace("\n", end).encode())
    model = load_model(ModelSettings(path=str(tmp_path / "own.txt")))
    assert expit(model.margins(LEADS)) == pytest.approx(own.predict_proba(NATIVE)[:, 1])


def test_lightgbm_with_two_kinds_of_categories_says_so():
    table = NATIVE.astype({"logins": int})
    own = lightgbm().fit(table, WON, categorical_feature=["country", "logins"])
    with pytest.raises(ModelError, match="integers as categories"):
        from_fitted(own)


def test_a_pipeline_that_takes_free_text_says_so():
    words = make_column_transformer((TfidfVectorizer(), "country"))
    with pytest.raises(ModelError, match="takes `country` as free text"):
        from_fitted(make_pipeline(words, LogisticRegression()).fit(LEADS, WON))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("visits\n1\n#REF!\n", "line 3 of `model.background`, visits"),
        ("visits\ninf\n", "line 2"),
        ("visits;logins\n1;2\n", "no column 'visits'"),
        ("visits\n", "no lead"),
    ],
)
def test_a_background_that_cannot_be_read_is_refused(tmp_path, text, message):
    (tmp_path / "typical.csv").write_text(text)
    own = LogisticRegression().fit(LEADS[["visits"]], WON)
    with pytest.raises(ModelError, match=message):
        load(own, tmp_path, background=str(tmp_path / "typical.csv"))


def test_an_mlflow_folder_with_a_damaged_description_names_it(tmp_path):
    (tmp_path / "MLmodel").write_text("")
    with pytest.raises(ModelError, match="MLmodel file is not YAML"):
        load_model(ModelSettings(path=str(tmp_path)))
