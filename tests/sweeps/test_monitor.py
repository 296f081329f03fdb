from pathlib import Path

from ddqn_cli.runs.live_table import LiveTable
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.sweeps.job_files import JobFiles, JobResult, clear_job_files
from ddqn_cli.sweeps.monitor import Watch, estimate

HEADER = "frames,updates,frames_per_second\n"


def watched(left):
    (files := JobFiles(Path("s"), "a")).run.mkdir(parents=True)
    clear_job_files(Path("s"))
    files.file("job").touch()
    return files, Watch(Path("s"), left, 1, Terminal(), only_estimates=False)


def test_the_estimate_counts_whole_rounds_of_jobs():
    assert "3 jobs will train for about 0:20:00" in estimate([600_000] * 3, 1000, at_once=2)


def test_time_left_is_not_given_from_a_warm_up_or_a_refill(capsys):
    files, watch = watched({"a": range(6000)})
    (table := files.run / "metrics.csv").write_text(HEADER)
    for row in ("100,0,9000", "200,0,9000", "300,5,500", "400,5,9000", "500,9,500"):
        with table.open("a") as file:
            file.write(f"{row}\n")
        watch.poll()
        assert (capsys.readouterr().out, watch.is_learning) == ("", False)
    with table.open("a") as file:
        file.write("600,19,10\n")
    watch.poll()
    assert "10 frames a second, 1 job will train for about 0:10:00" in capsys.readouterr().out
    assert (watch.frames, watch.is_learning) == (600, True)


def test_a_short_job_says_nothing_about_a_longer_one(capsys):
    files, watch = watched({"a": range(100), "b": range(10**6)})
    files.write_result(JobResult(0))
    watch.poll()
    assert (capsys.readouterr().out, watch.frames) == ("Job a has finished.\n", 100)


def test_a_live_table_gives_each_whole_row_once_and_begins_again_when_it_is_rewritten():
    table = LiveTable(path := Path("t.csv"))
    assert table.new_rows() == []
    path.write_text("frames,a\n1,\n2,0.")
    assert table.new_rows() == [{"frames": 1}]
    path.write_text("frames,a\n1,\n2,0.5\n")
    assert (table.new_rows(), table.new_rows()) == ([{"frames": 2, "a": 0.5}], [])
    path.write_text("frames,a,b\n1,,\n2,0.5,\n3,nan,7\n")
    assert table.new_rows() == [{"frames": 1}, {"frames": 2, "a": 0.5}, {"frames": 3, "b": 7}]
