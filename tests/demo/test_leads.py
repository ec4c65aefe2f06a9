import pandas as pd
import pytest

from calfair.demo.leads import Drift, generate

YEAR = {"start": "2025-01-01", "end": "2026-01-01"}


@pytest.fixture(scope="module")
def leads():
    return generate(n=100_000, seed=1, exported="2027-01-01", **YEAR)


def test_countries_and_wins_have_the_shares_of_the_study(leads):
    shares = leads.country.value_counts(normalize=True)
    assert len(shares) == 6
    for country, count in {"Germany": 1123, "Serbia": 372, "Montenegro": 326}.items():
        assert shares[country] == pytest.approx(count / 2853, abs=0.005)
    assert (leads.collaboration == 1).mean() == pytest.approx(0.014, abs=0.001)


def test_the_true_probability_is_true_and_picks_out_winners(leads):
    likely = leads[leads.true_probability >= 0.2]
    assert (likely.collaboration == 1).mean() == pytest.approx(0.5, abs=0.05)
    assert likely.true_probability.mean() == pytest.approx(likely.collaboration.eq(1).mean(), 0.05)


def test_wins_are_known_early_and_losses_late_or_never(leads):
    days = (leads.closed_at - leads.created_at).dt.days
    assert days[leads.collaboration == 1].max() <= 28
    assert days[leads.collaboration == 0].median() > 60
    assert leads.collaboration.isna().mean() > 0.3
    assert leads.collaboration.isna().equals(leads.closed_at.isna())


def test_an_earlier_export_only_has_more_blanks(leads):
    earlier = generate(n=100_000, seed=1, **YEAR)
    known = leads.closed_at <= pd.Timestamp("2026-01-01", tz="UTC")
    assert earlier.collaboration.equals(leads.collaboration.where(known))


def test_a_drift_changes_only_the_outcomes_of_one_country_from_its_date(leads):
    drift = Drift("Serbia", "2025-07-01", 0.4)
    twin = generate(n=100_000, seed=1, exported="2027-01-01", drift=drift, **YEAR)
    inside = (leads.country == "Serbia") & (leads.created_at >= "2025-07-01")
    assert twin[~inside].equals(leads[~inside])
    assert twin.loc[:, :"number_of_visits"].equals(leads.loc[:, :"number_of_visits"])
    wins, fair_wins = (table.collaboration[inside].sum() for table in (twin, leads))
    assert wins / fair_wins == pytest.approx(0.4, abs=0.15)
