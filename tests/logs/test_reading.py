"""Logs as people save them."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pytest
from gymnasium import spaces

from ddqn_cli.config.settings import DataSettings
from ddqn_cli.envs.logged import places
from ddqn_cli.errors import UsageError
from ddqn_cli.logs.files import read_log

HEADER = "shop,stock,sky,order,profit"
ROWS = [
    "a,1.5,sun,wait,1",
    "a,2,rain,buy,-2.25",
    "a,3,sun,wait,4",
    "b,7,rain,buy,8",
    "b,9,sun,buy,16",
]
KEYS = {"observation": ["stock", "sky"], "action": "order", "reward": "profit", "episode": "shop"}


def read(*lines, name="log.csv", **keys):
    if lines:
        Path(name).write_text("\n".join(lines) + "\n", newline="")
    return read_log(DataSettings(**{"path": name} | KEYS | keys))


def test_rows_become_episodes_that_were_cut_and_words_become_categories():
    steps = read(HEADER, *ROWS)
    assert steps.obs.tolist() == [[1.5, 1], [2, 0], [3, 1], [7, 0], [9, 1]]
    assert steps.observation_space["sky"].values == ["rain", "sun"]
    assert [steps.options[x][0] for x in steps.action] == ["wait", "buy", "wait", "buy", "buy"]
    assert steps.playable.tolist() == [True, True, False, True, False]
    assert not steps.terminated.any()
    assert (steps.returns.tolist(), steps.lengths.tolist()) == ([2.75, 24], [3, 2])


def german(line):
    return line.replace(",", ";").replace(".", ",")


SAVED = {
    "semicolons and decimal commas": [german(x) for x in (HEADER, *ROWS)],
    "tabs": [x.replace(",", "\t") for x in (HEADER, *ROWS)],
    "a title": ["Orders of March", "", HEADER, *ROWS],
    "a spreadsheet's title": ["Orders of March,,,,", ",,,,", HEADER, *ROWS],
    "empty rows": [HEADER, *ROWS[:2], "", ",,,,", *ROWS[2:], ",,,,"],
    "windows": [f"\ufeff{HEADER}\r", *(f"{x}\r" for x in ROWS)],
    "mixed line ends": [f"{HEADER}\r", *(f"{x}\r" for x in ROWS[:2]), *ROWS[2:]],
    "a typeset minus": [x.replace("-", "\N{MINUS SIGN}") for x in (HEADER, *ROWS)],
    "spaces": [x.replace(",", " , ") for x in (HEADER, *ROWS)],
    "interleaved": [HEADER, *(ROWS[x] for x in (0, 3, 1, 4, 2))],
    "an index": [f",{HEADER}", *(f"{at},{x}" for at, x in enumerate(ROWS))],
    "a note of two lines": [f"{HEADER},note", *(f'{x},"late,\nagain"' for x in ROWS)],
    "a label like a comment": [HEADER, *(x.replace("a,", "#1,", 1) for x in ROWS)],
}


@pytest.mark.parametrize("lines", SAVED.values(), ids=SAVED)
def test_another_way_of_saving_gives_the_same_log(lines):
    assert read(*lines, name="other.csv").checksum == read(HEADER, *ROWS).checksum


def test_parquet_and_several_files_give_the_same_log():
    whole = read(HEADER, *ROWS).checksum
    duckdb.read_csv("log.csv").write_parquet("log[1].parquet")
    assert read(name="log[1].parquet").checksum == whole
    Path("months").mkdir()
    Path("months/1.csv").write_text("\n".join([HEADER, *ROWS[:2]]))
    Path("months/2.csv").write_text("\n".join(map(german, [HEADER, *ROWS[2:]])))
    with pytest.raises(UsageError, match=r"1\.csv go on in .*2\.csv\? Add data\.continued=true"):
        read(name="months")
    assert read(name="months/*.csv", continued=True).checksum == whole
    assert read(name="months", continued=False).lengths.tolist() == [2, 1, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,,sun,buy,1", "log.csv, row 3, column stock: the value is missing"),
        ("a,n/a,sun,buy,1", "row 3, column stock: 'n/a' is not a number"),
        ("a,2,sun,buy,inf", "row 3, column profit: 'inf' is not a number"),
        ("a,2,sun,buy,1e300", "row 3, column profit: '1e300' is too large"),
        ("a,2,sun,buy", "row 3, column profit: the value is missing"),
        ("a,2,,buy,1", "row 3, column sky: the value is missing"),
        ("a,2,#N/A,buy,1", "row 3, column sky: '#N/A' stands for a missing value"),
        (",2,sun,buy,1", "row 3, column shop: the value is missing"),
        ("a,2,sun,Buy,1", "row 3, column order: 'Buy' is also written 'buy'"),
        ('a,"1,234",sun,buy,1', "row 3, column stock: '1,234' may have a decimal comma"),
        ("a,2,5,sun,buy,1", "row 3 has more cells than the header"),
    ],
)
def test_a_bad_cell_is_named(row, message):
    with pytest.raises(UsageError, match=message):
        read(HEADER, ROWS[0], row, *ROWS[2:])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"observation": None}, "which columns are the observation.*: stock, sky"),
        ({"episode": None}, "which rows belong together"),
        ({"reward": "proft"}, "no column proft. Did you mean profit"),
        ({"observation": ["stock", "profit"]}, "profit is named twice"),
        ({"episode": "stock"}, "No row of log.csv is followed by another"),
        ({"terminated": "sky"}, "row 2, column sky: 'sun' is not a flag"),
        ({"path": "none.csv"}, "none.csv is no CSV or Parquet file"),
    ],
)
def test_what_is_open_is_asked_for(keys, message):
    with pytest.raises(UsageError, match=message):
        read(HEADER, *ROWS, **keys)


def test_done_is_asked_about_and_then_ends_or_cuts():
    flags = ["no", "YES", "0", "false", "1.0"]
    lines = [f"{HEADER},done", *map(",".join, zip(ROWS, flags, strict=True))]
    with pytest.raises(UsageError, match="what does done mean"):
        read(*lines)
    ended, cut = read(terminated="done"), read(truncated="done")
    assert ended.terminated.tolist() == [False, True, False, False, True]
    assert ended.playable.tolist() == [True, True, False, True, True]
    assert cut.playable.tolist() == [True, False, False, True, False]


def test_next_observations_lose_no_step_and_show_gaps():
    lines = ["obs,action,reward,next_obs", "1,0,10,2", "2,1,20,3", "7,0,30,8"]
    steps = read(*lines, **dict.fromkeys(KEYS) | {"reward": "reward"})
    assert steps.obs[:, 0].tolist() == [1, 2, 3, 7, 8]
    assert steps.playable.tolist() == [True, True, False, True, False]
    assert steps.returns.tolist() == [30, 30]


def test_large_numbers_keep_their_last_digits_and_codes_can_be_categories():
    lines = [HEADER, "a,1700000001,3,0,0", "a,1700000002,5,1,0"]
    steps = read(*lines, categories="sky")
    assert steps.obs[:, 0].tolist() == [1700000001, 1700000002]
    assert steps.observation_space["sky"] == spaces.Discrete(3, start=3)


def test_columns_go_to_the_entries_that_they_are_named_after_and_the_rest_in_order():
    def boxes(**sizes):
        return spaces.Dict(**{name: spaces.Box(0, 1, (size,)) for name, size in sizes.items()})

    logged = boxes(stock_a=1, due=1, day=1, stock_b=1, late=1)
    assert places(logged, boxes(day=1, arriving=2, stock=2), "key") == [2, 1, 4, 0, 3]
    with pytest.raises(UsageError, match="gives 5 numbers, and the task has 2"):
        places(logged, boxes(stock=2), "key")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_data_set_is_read_by_its_id_and_runs_no_code(monkeypatch, tmp_path):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    episodes = [
        EpisodeBuffer(
            observations={"x": np.float32([[1], [2], [3]]), "n": np.array([0, 1, 2])},
            actions=[1, 0],
            rewards=[1.0, 2.0],
            terminations=[False, ends],
            truncations=[False, not ends],
        )
        for ends in (True, False)
    ]
    space = spaces.Dict(x=spaces.Box(0, 9, (1,)), n=spaces.Discrete(3))
    minari.create_dataset_from_buffers(
        "own/two-v0", episodes, observation_space=space, action_space=spaces.Discrete(2)
    )
    steps = read_log(DataSettings(path="own/two-v0"))
    assert steps.obs[:, list(steps.observation_space).index("x")].tolist() == [1, 2, 1, 2, 3]
    assert steps.terminated.tolist() == [False, True, False, False, False]
    assert steps.returns.tolist() == [3, 3]
    metadata = Path("sets/own/two-v0/data/metadata.json")
    content = json.loads(metadata.read_text())
    del content["action_space"]
    metadata.write_text(json.dumps(content))
    with pytest.raises(UsageError, match="lacks its spaces"):
        read_log(DataSettings(path="sets/own/two-v0"))
