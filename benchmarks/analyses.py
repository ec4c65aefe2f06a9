"""How long `calfair mitigate` takes on the public data, as a whole process."""

from tempfile import TemporaryDirectory

from benchmarks.harness import CALFAIR, DATA, best_of, run

TABLES = [("compas.csv", "race", "two_year_recid"), ("bank-marketing.csv.gz", "marital", "y")]


def seconds(file: str, group: str, outcome: str) -> float:
    command = [CALFAIR, "mitigate", DATA / file]
    with TemporaryDirectory() as out:
        options = ["--group", group, "--outcome", outcome, "--out", out]
        return best_of(lambda: run([*command, *options]), 1)[0]


if __name__ == "__main__":
    for table in TABLES:
        print(f"{'mitigate, ' + table[0]:<50} calfair {seconds(*table):7.1f} s", flush=True)
