"""Limits on YAML, in which a few lines can stand for more values than memory holds."""

from dataclasses import dataclass

import yaml

DEEPEST = 32  # levels of nesting
MOST_REPEATED = 10_000  # values that a file's aliases stand for, in all
_CHARACTERS_PER_VALUE = 100  # a longer text counts as several


@dataclass
class _Node:
    anchor: str | None
    values: int = 1
    depth: int = 0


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
        elif isinstance(event, yaml.AliasEvent):
            node = anchored.get(event.anchor, _Node(None))
            repeated += node.values
            if any(each.anchor == event.anchor for each in unfinished):
                problem = f"the alias *{event.anchor} stands within what it names. Write it out"
        else:
            continue
        anchored[node.anchor] = node
        unfinished[-1].values += node.values
        unfinished[-1].depth = max(unfinished[-1].depth, node.depth + 1)

        if repeated > MOST_REPEATED:
            problem = f"aliases stand for more than {MOST_REPEATED:,} values, the limit. Use fewer"
        if len(unfinished) - 1 + node.depth > DEEPEST:
            problem = f"values are nested more than {DEEPEST} deep, the limit. Flatten them"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
