import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ddqn_cli.replay.sum_tree import SumTree


@given(st.dictionaries(st.integers(0, 2999), st.integers(1, 9), min_size=1))
def test_find_agrees_with_a_running_sum(masses):
    tree = SumTree(3000)
    tree.set(np.array(list(masses)), np.array(list(masses.values())))
    points = np.arange(0, tree.total, 0.5)
    expected = np.searchsorted(tree.leaves.cumsum(), points, side="right")
    np.testing.assert_array_equal(tree.find(points), expected)


@given(st.dictionaries(st.integers(0, 2999), st.floats(1e-9, 1e9), min_size=1))
def test_the_ends_find_no_empty_leaf_and_the_leaves_decide_every_sum(masses):
    tree, loaded = SumTree(3000), SumTree(3000)
    for slot, mass in masses.items():
        tree.set(np.array([slot]), mass)
    assert set(tree.find(np.array([0, tree.total, 2 * tree.total]))) <= set(masses)
    loaded.load(tree.leaves)
    assert all(map(np.array_equal, tree._levels, loaded._levels))
