"""Limits on YAML, in which a few lines can stand for more values than memory holds."""

import itertools
from dataclasses import dataclass

import yaml

DEEPEST = 32  # levels of nesting
MOST_REPEATED = 10_000  # values that a file's aliases stand for, in all
MOST_REFERENCES = 500  # each ${...} counts whenever it is followed
_CHARACTERS_PER_VALUE = 100  # a longer text counts as several
_TOO_MANY = f"there are more than {MOST_REFERENCES:,} ${{...}}, the limit. Write the values out"


@dataclass
class _Node:
    anchor: str | None
    values: int = 1
    depth: int = 0
    references: int = 0


def excess_in(text: str) -> str | None:
    """What is wrong with one value's `${...}`, which OmegaConf would be slow even to read."""
    if "${" not in text:
        return None
    if text.count("${") > MOST_REFERENCES:
        return _TOO_MANY
    levels = itertools.accumulate((mark in "{[") - (mark in "]}") for mark in text)
    if max(levels) > DEEPEST:
        return f"a ${{...}} is nested more than {DEEPEST} deep, the limit. Flatten it"
    return None


def check_limits(text: str) -> None:
    """Raises a `yaml.YAMLError` at the first place that is past a limit. Nothing is expanded."""
    unfinished, anchored, repeated = [_Node(None)], dict[str | None, _Node](), 0
    for event in yaml.parse(text):
        problem = None
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append(_Node(event.anchor, depth=1))
            node = _Node(None, values=0)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = unfinished.pop()
        elif isinstance(event, yaml.ScalarEvent):
            node = _Node(event.anchor, 1 + len(event.value) // _CHARACTERS_PER_VALUE)
            node.references = event.value.count("${")
            problem = excess_in(event.value)
        elif isinstance(event, yaml.AliasEvent):
            node = anchored.get(event.anchor, _Node(None))
            repeated += node.values
            if any(each.anchor == event.anchor for each in unfinished):
                problem = f"the alias *{event.anchor} stands within what it names. Write it out"
        else:
            continue
        anchored[node.anchor] = node
        unfinished[-1].values += node.values
        unfinished[-1].references += node.references
        unfinished[-1].depth = max(unfinished[-1].depth, node.depth + 1)

        if repeated > MOST_REPEATED:
            problem = f"aliases stand for more than {MOST_REPEATED:,} values, the limit. Use fewer"
        if sum(each.references for each in unfinished) > MOST_REFERENCES:
            problem = _TOO_MANY
        if len(unfinished) - 1 + node.depth > DEEPEST:
            problem = f"values are nested more than {DEEPEST} deep, the limit. Flatten them"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
