import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy

ROOT = Path(__file__).parents[1]


def test_the_installed_wheel_trains_and_evaluates_in_any_folder(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for name in ("ddqn_cli", "configs"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    pip, offline = [sys.executable, "-m", "pip"], ["--no-index", "--no-deps"]
    run(*pip, "wheel", *offline, "--no-build-isolation", "./source")
    shutil.rmtree("source")

    # A new environment that borrows our dependencies, but not the hook that points at the checkout.
    venv.create("env", symlinks=True)
    run(*pip, "--python", "env/bin/python", "install", *offline, *Path().glob("*.whl"))
    (packages,) = Path("env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(numpy.__file__).parents[1]))
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    assert "ddqn evaluate run" in run(
        "env/bin/ddqn", "train", "recipe=smoke", "threads=1", "run.dir=run", env=clean
    )
    run("env/bin/ddqn", "evaluate", "run", "episodes=1", "threads=1", "output=s.json", env=clean)
    assert json.loads(Path("s.json").read_text())["human_normalized"] is not None
    where = run("env/bin/python", "-c", "import ddqn_cli; print(ddqn_cli.__file__)", env=clean)
    assert where.startswith(str(tmp_path))
