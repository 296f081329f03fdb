"""Words at the two ends of an exported policy, for a log's columns that hold them.

PyTorch has no strings, so the traced graph counts them, and look-ups are added to it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddqn_cli.envs.category import Category
from ddqn_cli.envs.spaces import Space
from ddqn_cli.types import Array


def words_of(space: Space) -> list[str]:
    return space.values if isinstance(space, Category) and space.has_words else []


def spelled(space: Space, numbers: Array) -> Array:
    """Samples of a space as its input takes them."""
    return np.array(words, object)[numbers] if (words := words_of(space)) else numbers


def add_words(model: Any, spaces: Mapping[str, Space]) -> None:
    """To the inputs and outputs with these names. An unknown word becomes -1, which is refused."""
    from onnx import TensorProto, helper

    graph = model.graph
    worded = {name: words for name, space in spaces.items() if (words := words_of(space))}
    for end in (x for x in (*graph.input, *graph.output) if x.name in worded):
        end.type.tensor_type.elem_type, words = TensorProto.STRING, worded[end.name]
        node = next(x for x in graph.node if end.name in (*x.input, *x.output))  # an Identity
        keys, values = ("keys", "values") if end.name in node.input else ("values", "keys")
        tables: Any = {f"{keys}_strings": words, f"{values}_int64s": range(len(words))}
        node.CopyFrom(helper.make_node("LabelEncoder", node.input, node.output, **tables))
        node.domain = "ai.onnx.ml"
    if worded:
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
