"""The cells of one CSV or Parquet file. DuckDB finds the dialect, and no cell is made up."""

import glob
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import duckdb
import numpy as np

from ddqn_cli.errors import UsageError, did_you_mean
from ddqn_cli.types import Array

MOST_WORDS = 1000  # in a column
_ROWS_ABOVE_HEADER = 50
_MISSING = "('', '-', '?', 'n/a', '#n/a', 'nan', 'null')"
_MINUS = "\N{MINUS SIGN}"
_PLAINLY = "Save the numbers with a decimal point, and nothing between thousands."
# No row is taken for a comment, and a short one is kept, so that its missing cell can be named.
_AS_TEXT: dict[str, Any] = {"header": False, "all_varchar": True, "comment": ""}
_AS_TEXT |= {"null_padding": True, "parallel": False, "strict_mode": False}
_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}


class Words(NamedTuple):
    codes: Array  # each row's place among the words
    words: Sequence[str]


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=_OFFLINE)
    connection.execute("set enable_progress_bar = false")
    return connection


class Table:
    """Its header is the first row that holds the name `anchor`. Empty rows are passed over."""

    def __init__(self, file: Path, anchor: str) -> None:
        self.file, self._connection, pattern = file, connect(), glob.escape(str(file))
        with self._explained():
            if file.suffix.lower() == ".parquet":
                self._rows = self._connection.read_parquet(pattern)
                header, self._above = self._rows.columns, 0
            else:
                self._rows = self._connection.read_csv(pattern, **_AS_TEXT)
                header, self._above = self._header(anchor)
        self._cells = [f"trim({_quoted(name)}::varchar)" for name in self._rows.columns]
        self._header_names, self.names = header, [name for name in header if name]
        self._is_filled: Any = slice(None)  # all rows, until it is known which
        self._is_filled = self._filled_rows()

    def __len__(self) -> int:
        return int(self._is_filled.sum())

    def _header(self, anchor: str) -> tuple[list[str], int]:
        rows = self._rows.limit(_ROWS_ABOVE_HEADER).fetchall()
        top = [[(cell or "").strip() for cell in row] for row in rows] or [[]]
        fullest = max(top, key=lambda row: sum(map(bool, row)))
        header = next((row for row in top if anchor in row), fullest)
        return header, top.index(header) + 1

    def _filled_rows(self) -> Array:
        """A cell to the right of the header means that a separator has shifted its row."""
        width = max((at + 1 for at, name in enumerate(self._header_names) if name), default=0)
        found = [f"coalesce({cell} != '', false)" for cell in self._cells]
        parts = (" or ".join(["false", *each]) for each in (found, found[width:]))
        is_filled, overflows = self._fetch(list(parts))
        if overflows.any():
            raise UsageError(
                f"{self.file}, row {self._above + overflows.argmax() + 1} has more cells than the "
                "header. Put quotes around a value that holds the separator."
            )
        if not is_filled.any():
            raise UsageError(f"{self.file} has no rows below a header.")
        return is_filled

    def require(self, name: str, key: str) -> None:
        if name not in self.names:
            raise UsageError(
                f"{self.file} has no column {name}.{did_you_mean(name, self.names)} Set {key} to "
                f"one of its columns: {', '.join(self.names[:50])}."
            )
        if self._header_names.count(name) > 1:
            raise UsageError(f"{self.file} has several columns called {name}. Rename them.")

    def _cell(self, name: str) -> str:
        return self._cells[self._header_names.index(name)]

    def _fetch(self, expressions: Sequence[str]) -> list[Array]:
        listed = ", ".join(f"{each} as c{index}" for index, each in enumerate(expressions))
        with self._explained():
            columns = self._rows.select(listed).fetchnumpy()
        return [np.asarray(columns.pop(x))[self._above :][self._is_filled] for x in [*columns]]

    def values(self, names: Sequence[str], categories: Sequence[str]) -> dict[str, Array | Words]:
        """Each column as numbers, or as words if it has no number or is among the `categories`."""
        cells = (_quoted(self._rows.columns[self._header_names.index(name)]) for name in names)
        plain = dict(zip(names, self._fetch([*map(_as_number, cells)]), strict=True))
        found: dict[str, Array | Words] = dict(plain)
        for name in names:
            if not np.isfinite(plain[name]).all():
                found[name] = (
                    self._words(name) if name in categories else self._spelled(name, plain)
                )
        return found

    def _spelled(self, name: str, plain: dict[str, Array]) -> Array | Words:
        """A column with decimal commas, true and false, or words."""
        cell = self._cell(name)
        switch = f"case lower({cell}) when 'true' then '1' when 'false' then '0' end"
        numbers, has_comma, may_group, looks_numeric = self._fetch(
            [
                _as_number(f"coalesce({switch}, translate({cell}, ',{_MINUS}', '.-'))"),
                *(
                    f"coalesce(regexp_matches({cell}, '{pattern}'), false)"
                    for pattern in (",", r"^[-+]?[1-9]\d?\d?,\d\d\d$", r"^\PL*\d")
                ),
            ]
        )
        if not (looks_numeric.any() or np.isfinite(numbers).any()):
            return self._words(name)
        if (unread := ~np.isfinite(numbers)).any():
            problem = "is not a number. Mend it, or list a column of words in data.categories."
            self.refuse(name, unread, problem)
        if has_comma.any() and may_group[has_comma].all():
            self.refuse(name, has_comma, f"may have a decimal comma, or thousands. {_PLAINLY}")
        for other, values in plain.items() if has_comma.any() else ():
            if (has_point := values % 1 > 0).any():
                self.refuse(other, has_point, f"has a point, beside decimal commas. {_PLAINLY}")
        return numbers

    def _words(self, name: str) -> Words:
        cell = self._cell(name)
        self._refuse_missing(name)
        below = self._rows.limit(2**62, self._above).select(f"{cell} as word").filter("word != ''")
        words = sorted(word for (word,) in below.distinct().limit(MOST_WORDS + 1).fetchall())
        if len(words) > MOST_WORDS:
            raise UsageError(
                f"{self.file}, column {name} has more than {MOST_WORDS:,} different words. Leave "
                "it out, or turn it into numbers."
            )
        listed = ", ".join("'{}'".format(word.replace("'", "''")) for word in words)
        (codes,) = self._fetch([f"coalesce(list_position([{listed}], {cell}) - 1, 0)"])
        for _, alike in itertools.groupby(sorted(words, key=_plain), _plain):
            if len(pair := list(alike)) > 1:
                problem = f"is also written {pair[1]!a}. Write it in one way."
                self.refuse(name, codes == words.index(pair[0]), problem)
        return Words(codes, words)

    def labels(self, names: Sequence[str]) -> Array:
        """A number for each row, which is the same where these columns are."""
        for name in names:
            self._refuse_missing(name)
        return self._fetch([f"hash({', '.join(['0', *map(self._cell, names)])})"])[0]

    def flags(self, names: Sequence[str]) -> Array:
        """Where any of these columns is true."""
        found = np.zeros(len(self), bool)
        for name in names:
            cell = self._cell(name)
            switch = f"try_cast({cell} as boolean)::int::varchar"
            (values,) = self._fetch([_as_number(f"coalesce({switch}, replace({cell}, ',', '.'))")])
            if (unread := (values != 0) & (values != 1)).any():
                self.refuse(name, unread, "is not a flag. Write true or false, or 1 or 0.")
            found |= values == 1
        return found

    def _refuse_missing(self, name: str) -> None:
        (is_missing,) = self._fetch([f"coalesce(lower({self._cell(name)}) in {_MISSING}, true)"])
        if is_missing.any():
            self.refuse(name, is_missing, "stands for a missing value. Fill it in.")

    def refuse(self, name: str, wrong: Array, problem: str) -> NoReturn:
        """Name the first of the `wrong` cells of a column."""
        row = self._above + int(np.flatnonzero(self._is_filled)[wrong.argmax()])
        ((cell,),) = self._rows.select(self._cell(name)).limit(1, row).fetchall()
        what = f"{cell[:40]!r} {problem}" if cell else "the value is missing. Fill it in."
        more = f" {wrong.sum():,} rows are like it." if wrong.sum() > 1 else ""
        raise UsageError(f"{self.file}, row {row + 1}, column {name}: {what}{more}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if "Invalid unicode" in str(error):
                raise UsageError(f"{self.file} is not in UTF-8. Save it as 'CSV UTF-8'.") from None
            cause = re.split(r"\s*(?:Possible|The search space|LINE \d)", str(error))[0]
            raise UsageError(
                f"Cannot read {self.file}. {' '.join(cause.split())[:400]}\nA log is a Parquet "
                "file, or a CSV file in UTF-8 with a header."
            ) from None


def _plain(word: str) -> str:
    """The same for words that a reader takes for one."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().rstrip(".").split())


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _as_number(cell: str) -> str:
    return f"coalesce(try_cast({cell} as double), 'nan')"
