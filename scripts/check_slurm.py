"""Checks that sweeps under a real Slurm equal the local one. It needs root on Debian 12, with:

apt-get install --no-install-recommends slurmctld slurmd slurm-client munge iproute2

A one-node cluster starts in a network namespace of its own, which has nothing but loopback. Two
jobs then meet a time limit, a requeue and a preemption with grace time: first through
launcher=slurm, and then through docs/examples/train.sbatch. One more sweep is cancelled.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from check_resume import compare

from ddqn_cli.runs.directory import is_run, read_record

SBATCH = Path(__file__).parents[1] / "docs/examples/train.sbatch"
FRAMES, SEEDS = 40_000, (0, 1)
SETTINGS = [
    "recipe=smoke",
    "threads=1",
    "device=cpu",
    "env.sticky_prob=0.25",
    "env.num_envs=3",
    f"schedule.frames={FRAMES}",
    "eval.every=25%",
    "checkpoint.every=0",
    "callback.path=brake:Brake",
]
# Keeps the runs from ending before Slurm has done its worst, on a machine of any speed.
BRAKE = """
import pathlib, time, ddqn_cli

class Brake(ddqn_cli.Callback):
    def on_step(self, run):
        time.sleep(0.3 * pathlib.Path("slow").exists())
"""
CONFIG = """
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MailProg=/bin/true
KillWait=10
JobRequeue=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=low Nodes=ALL Default=YES PriorityTier=1 GraceTime=20
PartitionName=high Nodes=ALL PriorityTier=2
"""


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def wait_for(what: str, condition: Callable[[], object], seconds: float = 400) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up waiting until {what}.")
        time.sleep(1)


@contextmanager
def started(log: str, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    with Path(log).open("wb") as file:
        process = subprocess.Popen([str(word) for word in command], stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def cluster(folder: Path) -> Iterator[None]:
    run("ip", "link", "set", "lo", "up")
    run("ip", "addr", "add", "127.0.0.2/8", "dev", "lo")  # or Slurm's getaddrinfo fails
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    run("mungekey", "--create", "--keyfile", folder / "munge.key")
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    with ExitStack() as daemons:
        socket = folder / "munge.sock"
        daemons.enter_context(started("munged.log", "munged", "-F", f"--socket={socket}", *files))
        wait_for("munge listens", socket.exists, 30)
        daemons.enter_context(started("slurmctld.log", "slurmctld", "-D"))
        daemons.enter_context(started("slurmd.log", "slurmd", "-D", "-N", "localhost"))
        wait_for("the node is idle", lambda: run("sinfo", "-h", "-o%T") == "idle", 60)
        try:
            yield
        finally:
            run("scancel", "--user=root")
            wait_for("the queue is empty", lambda: not run("squeue", "-h"), 60)


def jobs() -> list[str]:
    return run("squeue", "-h", "--array", "--partition=low", "-o%i").split()


def torment(sweep: Path) -> None:
    """Interrupt the jobs in each way, and see that both come back further on."""
    runs = [sweep / f"seed={seed}" for seed in SEEDS]

    def survive(event: str, *command: str) -> None:
        def restarts() -> list[int]:
            """Of each job that is running."""
            return [*map(int, run("squeue", "-h", "-plow", "-tR", "-ORestartCnt").split())]

        def training() -> bool:
            rows = [(each / "metrics.csv").read_text().splitlines() for each in runs]
            return all(
                len(x) > 1 and int(x[-1].split(",")[0]) > at
                for x, at in zip(rows, saved, strict=True)
            )

        before, earlier = min(restarts()), [read_record(each).frames for each in runs]
        if command:
            run(*command)
        wait_for(f"both are back after {event}", lambda: sum(n > before for n in restarts()) == 2)
        saved = [read_record(each).frames for each in runs]
        if not all(then < now < FRAMES for then, now in zip(earlier, saved, strict=True)):
            raise SystemExit(f"At {event}, the runs saved at {saved} frames, after {earlier}.")
        print(f"  {event}: requeued, from checkpoints at {saved} frames", flush=True)
        if not command:  # one time limit is enough
            run("scontrol", "update", f"JobId={','.join(jobs())}", "TimeLimit=60")
        wait_for("both train again", training)

    wait_for("both have begun", lambda: all(map(is_run, runs)))
    survive("a time limit")
    survive("a requeue", "scontrol", "requeue", ",".join(jobs()))
    survive("a preemption", "sbatch", "--partition=high", "--ntasks=4", "--wrap=sleep 1")
    Path("slow").unlink()
    wait_for("both have finished", lambda: not jobs())


def cancel(sweep: list[str]) -> list[str]:
    """The cluster keeps no accounts, and the command must still notice that its jobs are gone."""
    Path("slow").touch()
    with started("cancelled.log", *sweep, "launcher=slurm", "run.dir=cancelled") as waiting:
        wait_for("a job has begun", lambda: is_run(Path("cancelled/seed=0")))
        run("scancel", *jobs())
        status = waiting.wait(180)
    print(f"  a cancellation: the command ended with status {status}", flush=True)
    return [] if status == 1 else ["a cancelled sweep must end with status 1"]


def differences(sweep: Path) -> list[str]:
    return [
        f"seed={seed}: {problem}"
        for seed in SEEDS
        for problem in compare(Path("local", f"seed={seed}"), sweep / f"seed={seed}")
    ]


def check(folder: Path) -> bool:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.chdir(folder)
    Path("brake.py").write_text(BRAKE)
    sweep = ["ddqn", "train", *SETTINGS, f"seed={','.join(map(str, SEEDS))}", "--multirun"]
    run(*sweep, "run.dir=local")
    with cluster(folder):
        print(f"launcher=slurm, under {run('sinfo', '--version')}", flush=True)
        Path("slow").touch()
        limit = ["hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=20"]
        with started("sweep.log", *sweep, "launcher=slurm", *limit, "run.dir=submitit") as waiting:
            torment(Path("submitit"))
            status = waiting.wait(120)
        problems = [f"the sweep's exit status is {status}"] * bool(status)
        problems += differences(Path("submitit"))
        problems += cancel(sweep)
        print(
            f"  {'; '.join(problems) or 'identical to the local sweep'}\n{SBATCH.name}", flush=True
        )

        Path("slow").touch()
        run("sbatch", "--array=0-1", "--time=2", "--signal=B:USR2@20", SBATCH, "plain", *SETTINGS)
        torment(Path("plain"))
        more = differences(Path("plain"))
        print(f"  {'; '.join(more) or 'identical to the local sweep'}")
    return not (problems or more)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if os.geteuid() or not all(
        map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged", "ip"))
    ):
        parser.error("this needs root and Slurm's packages: see --help")
    if not flags.isolated:
        os.execvp("unshare", ["unshare", "--net", sys.executable, __file__, "--isolated"])
    folder = Path(tempfile.mkdtemp(prefix="ddqn-slurm-"))
    folder.chmod(0o755)  # munge insists
    print(f"Logs are in {folder}, which is removed if all goes well.", flush=True)
    if not check(folder):
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
