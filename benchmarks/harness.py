"""What the benchmarks share: peers' own environments, timing, and the table of ratios."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("CALFAIR_DATA", ROOT.parent / "shared" / "data"))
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
        run(
            [
                sys.executable,
                "-m",
                "uv",
                "venv",
                "--allow-existing",
                "--python",
                sys.executable,
                home,
            ]
        )
        install = [
            "pip",
            "install",
            "--exact",
            "--compile-bytecode",
            "--python",
            python,
            *requirements,
        ]
        run([sys.executable, "-m", "uv", *install])
        stamp.write_text(wanted)
    return python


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
