"""`calfair audit` beside aequitas, dalex, fairlearn and Evidently: python -m benchmarks.audit

Each side gets the frame as its own pandas reads it from one Parquet file. calfair always gives
13 rates with intervals; aequitas and dalex give no intervals.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import calfair
from benchmarks.audit_peers import THRESHOLD
from benchmarks.harness import DATA, best_of, peer_python, run, run_peer, show_ratio
from calfair.results.audit import Audit

PEERS = ["aequitas==1.1.0", "dalex==1.7.2", "evidently==0.7.23", "fairlearn==0.15.0", "pyarrow"]
PEERS += ["setuptools<81"]  # dalex imports pkg_resources.
BY_DECISION, BY_SCORE = {"decision": "selected"}, {"score": "score", "threshold": THRESHOLD}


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


class Race:
    def __init__(self, folder: Path) -> None:
        self.folder, self.python = folder, peer_python("audit", PEERS)

    def in_a_frame(
        self, job: str, leads: pd.DataFrame, peers: list[str], target: int | None
    ) -> None:
        """Against the fastest of `peers`, from decisions and then with all that scores add."""
        file = self.folder / "leads.parquet"
        leads.to_parquet(file)
        frame, reference = pd.read_parquet(file), leads["country"].mode()[0]
        answers = {name: self._peer(name, file, reference) for name in peers}
        fastest = min(answers, key=lambda name: answers[name]["seconds"])
        for label, roles, goal in (
            (job, BY_DECISION, target),
            ("  and calibration, densities and sweep", BY_SCORE, None),
        ):
            seconds, result = best_of(
                lambda roles=roles: calfair.audit(frame, group="country", outcome="won", **roles), 7
            )
            for name, answer in answers.items():
                _check_ratios(result, name, answer["ppv_ratio"])
            show_ratio(label, seconds, fastest, answers[fastest]["seconds"], goal)

    def whole_process(self, job: str, leads: pd.DataFrame, target: int) -> None:
        file, ours, theirs = (self.folder / name for name in ("leads.csv", "a.html", "b.html"))
        leads.to_csv(file, index=False)
        roles = f"--group country --outcome won --score score --threshold {THRESHOLD}".split()
        command = [Path(sys.executable).with_name("calfair"), "audit", file, *roles]
        seconds, output = best_of(lambda: run([*command, "--json", "--html", ours]))
        peer_seconds, answer = best_of(lambda: self._peer("evidently", file, theirs), 2)
        np.testing.assert_allclose(json.loads(output)["overall"]["ppv"]["value"], answer["ppv"])
        show_ratio(job, seconds, "evidently", peer_seconds, target)
        sizes = [f"{page.stat().st_size / 1000:,.0f} KB" for page in (ours, theirs)]
        print(f"  page size: {sizes[0]} against {sizes[1]}")

    def _peer(self, name: str, *arguments: object) -> dict:
        return run_peer(self.python, "benchmarks.audit_peers", name, *arguments)


def _check_ratios(result: Audit, peer: str, theirs: dict[str, float]) -> None:
    ours = {group.group: group.metrics["ppv"].ratio for group in result.groups}
    # dalex leaves out a ratio of 0, and rounds rates to three places before it divides them.
    names = [name for name, ratio in ours.items() if ratio]
    pairs = ([side[name] for name in names] for side in (ours, theirs))
    np.testing.assert_allclose(*pairs, rtol=0.02 if peer == "dalex" else 1e-9, err_msg=peer)


def main() -> None:
    million, quick = generated(1_000_000, 6), ["aequitas", "dalex"]
    with TemporaryDirectory() as folder:
        race = Race(Path(folder))
        race.in_a_frame("rates and ratios, 1M rows, 6 groups", million, quick, 2)
        race.in_a_frame("the same, 200 groups", generated(1_000_000, 200), quick, 2)
        race.in_a_frame("the same, 3,000 rows, 6 groups", generated(3_000, 6), quick, None)
        race.in_a_frame("the same, 10M rows, 6 groups", generated(10_000_000, 6), quick, None)
        if (DATA / "hotel-bookings.csv.gz").exists():
            race.in_a_frame("the same, hotel bookings", hotel_bookings(), quick, None)
        race.in_a_frame("with intervals, 100k rows", generated(100_000, 6), ["fairlearn"], 10_000)
        race.whole_process("audit --html, 1M rows of CSV, whole process", million, 4)
    print("All answers agree. fairlearn's time is extrapolated from 3 resamples to 1,000.")


if __name__ == "__main__":
    main()
