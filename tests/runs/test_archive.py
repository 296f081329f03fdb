import numpy as np
import pytest
import torch

from ddqn_cli.errors import UsageError
from ddqn_cli.runs.archive import read_archive, write_archive

CONTENT = {
    "big": 2**100,
    "part": {"array": np.arange(6).reshape(2, 3).T, "step": torch.tensor(3.0)},
}


def test_a_round_trip_keeps_types_shapes_and_values(tmp_path):
    write_archive(tmp_path / "file", "test", CONTENT)
    content = read_archive(tmp_path / "file", "test").content
    assert content["big"] == 2**100
    assert content["part"]["array"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert torch.equal(content["part"]["step"], torch.tensor(3.0))


def test_no_flipped_bit_and_no_truncation_goes_unnoticed(tmp_path):
    file = tmp_path / "file"
    write_archive(file, "test", CONTENT)
    whole = file.read_bytes()
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for spoiled in (flipped, whole[:at]):
            file.write_bytes(spoiled)
            with pytest.raises(UsageError, match="file"):
                read_archive(file, "test")


def test_a_write_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("no space")

    write_archive(tmp_path / "file", "test", {"n": 1})
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="no space"):
        write_archive(tmp_path / "file", "test", {"n": 2})
    assert read_archive(tmp_path / "file", "test").content == {"n": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
