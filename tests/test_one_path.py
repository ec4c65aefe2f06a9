"""An audit, a monitor and `score` read one awkward table alike, and as it was meant."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import calfair
from calfair.monitor.operations.score import score_file
from tests.metrics.leads import cells
from tests.sources.exports import monitor

SPELLINGS = {
    "Germany": ["Germany", "Germany", "Germany", "DE", " deu ", "Deutschland"],
    "Namibia": ["Namibia", "Namibia", "Namibia", "NA"],
    "(missing)": ["", "null", " "],
}
WORDS = [("0", "1"), ("nein", "Ja"), ("FALSE", "True"), ("Closed - Lost", "closed_won")]
STYLES = [
    lambda score: repr(float(np.float32(score))),
    lambda score: f"{score:.3f}".replace(".", ","),
    lambda score: repr(float(np.float32(score))).replace(".", ","),
    lambda score: f"{100 * score:.0f} %",
]
ROWS = 300


@pytest.mark.parametrize("seed", range(8))
def test_an_audit_a_monitor_and_score_agree(tmp_path, seed):
    rng = np.random.default_rng(seed)
    cut = float(rng.choice([0.7, 0.35, 0.9]))  # In float32, each is a little less.
    score = rng.choice([0.05, 0.2, cut, cut, 0.95], ROWS)
    won = (rng.random(ROWS) < score).astype(int)
    country = rng.choice(list(SPELLINGS), ROWS, p=[0.6, 0.3, 0.1])
    table = pd.DataFrame(
        {
            "lead_id": np.arange(ROWS),
            "created_at": pd.date_range("2026-01-05", periods=ROWS, freq="2h"),
            "country": [rng.choice(SPELLINGS[name]) for name in country],
            "won": np.take(WORDS[rng.integers(len(WORDS))], won),
            "score": list(map(STYLES[seed % len(STYLES)], score)),
        }
    )
    no_score, no_outcome, blank = rng.permutation(ROWS)[:18].reshape(3, 6)
    table.loc[no_score, "score"] = ["", "", "n/a", "high", "#REF!", "140%"]
    table.loc[no_outcome, "won"] = "maybe"
    table.loc[blank, "won"], won[blank] = "", 0
    file = tmp_path / "leads.csv"
    table.to_csv(file, sep=rng.choice([",", ";", "\t"]), index=False)

    usable = ~table.index.isin([*no_score, *no_outcome])
    counts = Counter(zip(country[usable], (score >= cut)[usable], won[usable], strict=True))
    order = [(True, 1), (True, 0), (False, 1), (False, 0)]
    expected = {name: tuple(counts[name, *cell] for cell in order) for name in SPELLINGS}

    roles = {"group": "country", "outcome": "won", "score": "score"}
    audited = calfair.audit(file, **roles, threshold=cut, blank_means="lost")
    settings = monitor(tmp_path, decision={"threshold": cut})
    run = calfair.run(settings, as_of="2026-03-09")
    assert cells(audited) == cells(run) == expected
    assert audited.rows.set_aside == run.rows.set_aside == 12
    selected = score_file(settings, file)["selected"].fillna(-1)
    assert list(selected) == list(np.where(table.index.isin(no_score), -1, score >= cut))
