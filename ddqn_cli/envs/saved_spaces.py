"""Gymnasium's spaces as plain values, so that an agent's file holds them without a pickle."""

from gymnasium import spaces

from ddqn_cli.envs.category import Category
from ddqn_cli.envs.spaces import Space
from ddqn_cli.types import State


def pack_space(space: Space) -> State:
    match space:
        case spaces.Box():
            return {"Box": {"low": space.low, "high": space.high}}
        case Category():
            return {"Category": {"values": space.values}}
        case spaces.Discrete():
            return {"Discrete": {"n": int(space.n), "start": int(space.start)}}
        case spaces.MultiDiscrete():
            return {"MultiDiscrete": {"nvec": space.nvec, "start": space.start}}
        case spaces.MultiBinary():
            return {"MultiBinary": {"n": list(space.shape)}}
        case spaces.Tuple():
            return {"Tuple": [pack_space(each) for each in space.spaces]}
        case spaces.OneOf():
            return {"OneOf": [pack_space(each) for each in space.spaces]}
        case spaces.Dict():
            return {"Dict": [[key, pack_space(each)] for key, each in space.spaces.items()]}
    return {"Text": {"max_length": 1}}  # stands for whatever a view leaves out


def unpack_space(packed: State) -> Space:
    match packed:
        case {"Box": bounds}:
            return spaces.Box(**bounds, dtype=bounds["low"].dtype)
        case {"Tuple": entries}:
            return spaces.Tuple([unpack_space(each) for each in entries])
        case {"OneOf": entries}:
            return spaces.OneOf([unpack_space(each) for each in entries])
        case {"Dict": entries}:
            return spaces.Dict([(key, unpack_space(each)) for key, each in entries])
    ((name, arguments),) = packed.items()
    kinds = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Text, Category)
    return {kind.__name__: kind for kind in kinds}[name](**arguments)
