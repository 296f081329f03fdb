"""Rewrites the tables of keys in docs/settings.md, from `config/settings.py` and `configs/`."""

import ast
import inspect
import io
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import yaml

from ddqn_cli.cli import main
from ddqn_cli.config import settings as config
from ddqn_cli.config.fields import Role, flatten, keys_with
from ddqn_cli.config.options import EvaluateSettings

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/settings.md"
_UNITS = {"Frames": "frames", "Every": "period", "Curve": "curve"}


def rows(
    root: type, kind: type, defaults: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, str, str]]:
    """Each key of a settings class, with its unit, default and meaning."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    for field, following in itertools.pairwise([*definition.body, None]):
        if not isinstance(field, ast.AnnAssign) or ast.unparse(field.target).startswith("_"):
            continue
        key, annotation = prefix + ast.unparse(field.target), ast.unparse(field.annotation)
        if section := re.search(r"\w+Settings", annotation):
            yield from rows(root, getattr(config, section[0]), defaults, f"{key}.")
        else:
            assert isinstance(following, ast.Expr), f"{key} needs a docstring"
            meaning = " ".join(ast.literal_eval(following.value).split())
            choices = [f"`{choice}`" for choice in re.findall(r"'(\w+)'", annotation)]
            if any(choice not in meaning for choice in choices):
                meaning = f"{meaning.removesuffix('.')}: {', '.join(choices)}."
            marks = [unit for name, unit in _UNITS.items() if name in annotation]
            if key in keys_with(Role.ATARI_ONLY, root):
                marks.append("Atari")
            label = " ".join([f"`{key}`", *(f"({mark})" for mark in marks)])
            yield label, _as_typed(defaults.get(key, {})), meaning


def _as_typed(value: object) -> str:
    return "`{}`".format(re.sub(r'[" ]', "", json.dumps(value)))


def table(kind: type, defaults: Mapping[str, Any]) -> str:
    heading = [("Key", "Default", "Meaning"), ("---",) * 3]
    return "".join(
        f"| {' | '.join(row)} |\n" for row in [*heading, *rows(kind, kind, flatten(defaults))]
    )


def rewritten(page: str) -> str:
    with redirect_stdout(io.StringIO()) as shown:
        main(["train", "--cfg", "job"])
    defaults = yaml.safe_load(shown.getvalue())
    evaluate = yaml.safe_load((ROOT / "configs/evaluate.yaml").read_bytes())
    tables = iter([table(config.Settings, defaults), table(EvaluateSettings, evaluate)])
    return re.sub(r"^\| Key \| Default .*\n(\|.*\n)+", lambda _: next(tables), page, flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), "utf-8")
