import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ddqn

# What bash does at a Tab, with the hook loaded.
PRESS_TAB = """
eval "$(ddqn completion bash)"
compopt() { :; }
for COMP_LINE; do
  COMP_POINT=${#COMP_LINE}
  _python_argcomplete ddqn
  echo ${COMPREPLY[@]}
done
"""
OFFERS = {
    "ddqn re": "report resume",
    "ddqn train env=space_i": "space_invaders",
    "ddqn train seed=1 --multirun env=pong,cartp": "pong,cartpole",
    "ddqn train seed=1 --mu": "--multirun",
    "ddqn train --config-dir ru": "runs/",
    "ddqn train agent.noisy": "agent.noisy= agent.noisy_sigma=",
    "ddqn train agent.head=q": "q qr",
    "ddqn train recipe=double": "double_dqn double_dqn_tuned",
    "ddqn train init.weights=ru": "runs/",
    "ddqn evaluate runs/": "runs/pong/",
    "ddqn evaluate runs/pong ep": "episodes= epsilon=",
    "ddqn sequence pong qb": "qbert",
}


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_tab_completes_commands_keys_games_and_folders():
    Path("runs/pong").mkdir(parents=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", f"export COMP_WORDBREAKS=' =:'{PRESS_TAB}", "bash", *OFFERS],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path},
    )
    offers = [" ".join(sorted(line.split())) for line in done.stdout.splitlines()]
    assert dict(zip(OFFERS, offers, strict=True)) == OFFERS


def test_a_shell_must_be_named(capsys):
    assert ddqn("completion", "tcsh") == 2
    assert "bash|zsh|fish" in capsys.readouterr().err
