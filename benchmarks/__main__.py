"""Every speed benchmark, each in a process of its own: python -m benchmarks"""

import subprocess
import sys

for name in ("audit", "delta_p", "monitor", "reading", "airflow", "study", "analyses", "diagnosis"):
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
