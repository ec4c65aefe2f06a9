"""What the benchmarks share: peers' own environments, timing, and the table of ratios."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("CALFAIR_DATA", ROOT.parent / "shared" / "data"))
CALFAIR = Path(sys.executable).with_name("calfair")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "ITERATIVE_DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
}

T = TypeVar("T")


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """The interpreter of .cache/peers/`name`, which is built when `requirements` change."""
    home = ROOT / ".cache" / "peers" / name
    python, stamp = home / "bin" / "python", home / "requirements.txt"
    wanted = "\n".join(requirements)
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {', '.join(requirements)} in {home}", file=sys.stderr)
        uv = [sys.executable, "-m", "uv"]
        run([*uv, "venv", "--allow-existing", "--python", sys.executable, home])
        options = ["--exact", "--compile-bytecode", "--python", python]
        run([*uv, "pip", "install", *options, *requirements])
        stamp.write_text(wanted)
    return python


def run_jobs(*jobs: Callable[[Path], None]) -> None:
    """Run the jobs named on the command line, or else all, each in a folder of its own."""
    by_name = {job.__name__: job for job in jobs}
    if unknown := [name for name in sys.argv[1:] if name not in by_name]:
        sys.exit(f"There is no job {unknown[0]}. Choose from {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        with TemporaryDirectory() as scratch:
            by_name[name](Path(scratch))


def run(command: Sequence[object]) -> str:
    """Run a program with telemetry off and give its output. If it fails, so does the benchmark."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, capture_output=True, text=True, cwd=ROOT, env=os.environ | NO_TELEMETRY
    )
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def run_peer(python: Path, module: str, *arguments: object) -> Any:
    """Run a module of this checkout in a peer's environment. Its last line of output is JSON."""
    return json.loads(run([python, "-m", module, *arguments]).splitlines()[-1])


def best_of(job: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The shortest time in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = _clock()
        result = job()
        times.append(_clock() - start)
    return min(times), result


def _clock() -> float:
    """Wall-clock time. On a busy machine, set CALFAIR_CPU_TIME to count CPU time instead."""
    if not os.environ.get("CALFAIR_CPU_TIME"):
        return time.perf_counter()
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def show_ratio(
    job: str, ours: float, peer: str, theirs: float, target: float | None = None
) -> None:
    """Print how many times faster calfair was, and whether that meets the target."""
    ratio = theirs / ours
    goal = "" if target is None else f"target {target:,g}× {'met' if ratio >= target else 'MISSED'}"
    times = f"calfair {ours:7.3f} s  {peer:>10} {theirs:9.3f} s"
    print(f"{job:<50} {times}  {ratio:9,.1f}×  {goal}", flush=True)
