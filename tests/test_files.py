from pathlib import Path

import pytest

from ddqn_cli.errors import UsageError
from ddqn_cli.files import SEAL, check_table, write_output

ROWS = [{"a": 1, "b": 2.5, "c": None}, {"a": 2, "b": 0.5, "c": None}]


@pytest.mark.parametrize(
    "edit", [lambda x: x + b" ", lambda x: x.replace(b"second", b"Second"), lambda x: b"mine"]
)
def test_an_output_is_replaced_until_someone_edits_it(edit):
    file = Path("new/out")
    for text in ("first", "second"):
        write_output(file, "output", f"{text} {SEAL}".encode())
    file.write_bytes(edited := edit(file.read_bytes()))
    with pytest.raises(UsageError, match="has been edited"):
        write_output(file, "output", SEAL.encode())
    assert file.read_bytes() == edited


@pytest.mark.parametrize(
    "edited",
    ["a,b\n1,2.5\n", "a,b\n2,0.5\n1,2.5\n", "a\n1\n2\n", "a,b,note\n1,2.5,\n2,0.5,\n", "mine"],
)
def test_a_table_may_lack_an_empty_column_and_nothing_else(edited):
    (file := Path("t.csv")).write_bytes(b"a,b\n1,2.5\n2,0.5\n")
    check_table(file, "abc", ROWS)
    file.write_bytes(edited.encode())
    with pytest.raises(UsageError, match=r"would overwrite t\.csv"):
        check_table(file, "abc", ROWS)
