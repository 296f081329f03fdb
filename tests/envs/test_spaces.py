import pytest

from ddqn_cli.envs.spaces import kind_of, view_of
from tests.tasks import SPACES


@pytest.mark.parametrize(
    ("name", "kind", "shape"),
    [
        ("tuple", "vector", (5,)),
        ("board", "grid", (3, 3, 1)),
        ("wrapped_grid", "grid", (7, 7, 3)),
        ("rgb_first", "screen", (42, 42)),
        ("stacked", "planes", (42, 42, 4)),
        ("picture_and_more", "vector", (42 * 42 + 2,)),
    ],
)
def test_each_space_gets_its_likeliest_view(name, kind, shape):
    space = SPACES[name]
    view = view_of(space, 42, kind_of(space))
    assert (kind_of(space), view.shape, view.frame(space.sample()).shape) == (kind, shape, shape)


@pytest.mark.parametrize(("kind", "shape"), [("grid", (50, 30, 3)), ("vector", (4500,))])
def test_a_picture_can_keep_its_size(kind, shape):
    assert view_of(SPACES["rgb"], 42, kind).frame(SPACES["rgb"].sample()).shape == shape
