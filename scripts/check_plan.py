"""Sets what `ddqn plan` foresees beside what the run then takes, on one thread and in CPU time.

python scripts/check_plan.py env=cartpole
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from ddqn_cli.cli import main
from ddqn_cli.training import cost

if __name__ == "__main__":
    keys = [*sys.argv[1:], "threads=1"]
    with mock.patch.object(cost, "perf_counter", time.process_time):
        main(["plan", *keys])
    with tempfile.TemporaryDirectory() as folder:
        train = [sys.executable, "-m", "ddqn_cli", "train", *keys, f"run.dir={folder}"]
        subprocess.run(train, check=True, stdout=subprocess.DEVNULL)
        disk = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, memory = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024
    print(f"It took {seconds:.0f} seconds, {memory / 1e6:.0f} MB and {disk / 1e6:.1f} MB of disk.")
