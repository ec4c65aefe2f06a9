"""`calfair audit` beside its peers: python -m benchmarks.audit [JOB ...]

The jobs are `frames`, which takes under a minute, `sizes`, `intervals` and `command`.
Each side gets the frame as its own pandas reads it from one Parquet file. calfair always gives
13 rates with intervals; aequitas and dalex give no intervals.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import calfair
from benchmarks.audit_peers import REPEATS, THRESHOLD
from benchmarks.harness import (
    CALFAIR,
    DATA,
    best_of,
    peer_python,
    run,
    run_jobs,
    run_peer,
    show_ratio,
)
from calfair.results.audit import Audit

PEERS = ["aequitas==1.1.0", "dalex==1.7.2", "evidently==0.7.23", "fairlearn==0.15.0", "pyarrow"]
PEERS += ["setuptools<81"]  # dalex imports pkg_resources.
ROLES = {
    "decisions": {"decision": "selected"},
    "scores": {"score": "score", "threshold": THRESHOLD},
}


def generated(rows: int, groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows + groups)
    shares = 1 / np.arange(1, groups + 1)
    names = np.array([f"market {number}" for number in range(groups)])
    score = rng.beta(0.5, 6, rows).round(6)
    country = rng.choice(names, rows, p=shares / shares.sum())
    return _leads(country, score, rng.random(rows) < score)


def hotel_bookings() -> pd.DataFrame:
    """Real groups and outcomes, scored by how far ahead the booking was made."""
    bookings = pd.read_csv(DATA / "hotel-bookings.csv.gz").dropna(subset="country")
    bookings = bookings[bookings["country"] != "CN"]  # calfair would merge it with CHN.
    score = (bookings["lead_time"] / 740).round(6)
    return _leads(bookings["country"], score, bookings["is_canceled"])


def _leads(country: object, score: np.ndarray, won: np.ndarray) -> pd.DataFrame:
    flags = {"won": won.astype(int), "selected": (score >= THRESHOLD).astype(int)}
    return pd.DataFrame({"country": country, "score": score, **flags})


def frames(folder: Path) -> None:
    """dalex is slower than aequitas on all of these."""
    for groups in (6, 200):
        leads = generated(1_000_000, groups)
        _race(f"1M rows, {groups} groups", leads, "aequitas", folder, decisions=2, scores=2)
    if (DATA / "hotel-bookings.csv.gz").exists():
        _race("hotel bookings", hotel_bookings(), "aequitas", folder, decisions=2)


def sizes(folder: Path) -> None:
    """Each beside the faster of aequitas and dalex."""
    _race("3,000 rows, 6 groups", generated(3_000, 6), "dalex", folder)
    _race("10M rows, 6 groups", generated(10_000_000, 6), "aequitas", folder)


def intervals(folder: Path) -> None:
    _race("with intervals, 100k rows", generated(100_000, 6), "fairlearn", folder, decisions=10_000)
    print("  fairlearn's time is extrapolated from 3 resamples to 1,000")


def command(folder: Path) -> None:
    file, ours, theirs = (folder / name for name in ("leads.csv", "a.html", "b.html"))
    generated(1_000_000, 6).to_csv(file, index=False)
    roles = f"--group country --outcome won --score score --threshold {THRESHOLD}".split()
    words = [CALFAIR, "audit", file, *roles]
    seconds, output = best_of(lambda: run([*words, "--json", "--html", ours]))
    peer_seconds, answer = best_of(lambda: _peer("evidently", file, theirs), 2)
    np.testing.assert_allclose(json.loads(output)["overall"]["ppv"]["value"], answer["ppv"])
    show_ratio("audit --html, 1M rows of CSV, whole process", seconds, "evidently", peer_seconds, 4)
    pages = [f"{page.stat().st_size / 1000:,.0f} KB" for page in (ours, theirs)]
    print(f"  page size: {pages[0]} against {pages[1]}")


def _race(job: str, leads: pd.DataFrame, peer: str, folder: Path, **targets: int) -> None:
    """From decisions, and from scores, which add calibration, densities and a sweep of the cut."""
    file = folder / "leads.parquet"
    leads.to_parquet(file)
    frame, answer = pd.read_parquet(file), _peer(peer, file, leads["country"].mode()[0])
    for source, roles in ROLES.items():
        audit = partial(calfair.audit, frame, group="country", outcome="won", **roles)
        seconds, result = best_of(audit, REPEATS)
        _check_ratios(result, peer, answer["ppv_ratio"])
        show_ratio(f"{job}, from {source}", seconds, peer, answer["seconds"], targets.get(source))


def _peer(name: str, *arguments: object) -> dict:
    return run_peer(peer_python("audit", PEERS), "benchmarks.audit_peers", name, *arguments)


def _check_ratios(result: Audit, peer: str, theirs: dict[str, float]) -> None:
    ours = {group.group: group.metrics["ppv"].ratio for group in result.groups}
    # dalex leaves out a ratio of 0, and rounds rates to three places before it divides them.
    names = [name for name, ratio in ours.items() if ratio]
    pairs = ([side[name] for name in names] for side in (ours, theirs))
    np.testing.assert_allclose(*pairs, rtol=0.02 if peer == "dalex" else 1e-9, err_msg=peer)


if __name__ == "__main__":
    run_jobs(frames, sizes, intervals, command)
    print("All answers agree.")
