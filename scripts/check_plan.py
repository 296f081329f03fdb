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

from ddqn_cli.config.compose import composer
from ddqn_cli.training import cost
from ddqn_cli.training.runtime import training_runtime

if __name__ == "__main__":
    keys = [*sys.argv[1:], "threads=1"]
    with composer(keys) as config, mock.patch.object(cost, "perf_counter", time.process_time):
        settings = config.job().settings
        planned = cost.cost_of(settings, training_runtime(settings))
    with tempfile.TemporaryDirectory() as folder:
        train = [sys.executable, "-m", "ddqn_cli", "train", *keys, f"run.dir={folder}"]
        subprocess.run(train, check=True, stdout=subprocess.DEVNULL)
        disk = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"seconds: {planned.seconds:.0f} planned, {used.ru_utime + used.ru_stime:.0f} taken")
    print(f"memory: {planned.memory / 1e6:.0f} MB planned, {used.ru_maxrss * 1024 / 1e6:.0f} taken")
    print(f"disk: {planned.disk / 1e6:.1f} MB planned, {disk / 1e6:.1f} taken")
