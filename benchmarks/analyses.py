"""How long `calfair mitigate` and `calfair study` take on the public data, as whole processes."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import DATA, best_of, run

JOBS = [
    ("mitigate", "compas.csv", "race", "two_year_recid"),
    ("mitigate", "bank-marketing.csv.gz", "marital", "y"),
    ("study", "bank-marketing.csv.gz", "marital", "y"),
]


def seconds(command: str, file: str, group: str, outcome: str) -> float:
    calfair = Path(sys.executable).with_name("calfair")
    with TemporaryDirectory() as out:
        words = [
            calfair,
            command,
            DATA / file,
            "--group",
            group,
            "--outcome",
            outcome,
            "--out",
            out,
        ]
        return best_of(lambda: run(words), 1)[0]


if __name__ == "__main__":
    for job in JOBS:
        print(f"{job[0] + ', ' + job[1]:<50} calfair {seconds(*job):7.1f} s", flush=True)
