"""Commit 72a7a9f, the first release, for benchmarks that are timed beside it."""

import tarfile

from benchmarks.harness import CALFAIR, ROOT, run

COMMIT = "72a7a9f"


def released_calfair() -> list[object]:
    """The words that start the release's command. It is unpacked from this repository's history."""
    home = ROOT / ".cache" / COMMIT
    if not (home / "calfair").exists():
        home.mkdir(parents=True, exist_ok=True)
        run(["git", "archive", "--output", home / "tree.tar", COMMIT])
        with tarfile.open(home / "tree.tar") as archive:
            archive.extractall(home, filter="data")
    return ["env", f"PYTHONPATH={home}", CALFAIR]
