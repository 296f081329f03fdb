"""Sets what `ddqn plan` foresees beside what the run then takes. Run nothing beside it.

python scripts/check_plan.py env=cartpole
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ddqn_cli.cli import main

if __name__ == "__main__":
    keys = sys.argv[1:]
    main(["plan", *keys])
    with tempfile.TemporaryDirectory() as folder:
        train = [sys.executable, "-m", "ddqn_cli", "train", *keys, f"run.dir={folder}"]
        began = time.perf_counter()
        subprocess.run(train, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - began
        disk = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"It took {seconds:.0f} seconds, {memory / 1e6:.0f} MB and {disk / 1e6:.1f} MB of disk.")
