import pytest

from ddqn_cli.envs.spaces import kind_of, view_of
from tests.support import settings_for
from tests.tasks import SPACES


def seen_as(kind):
    return settings_for("env=cartpole").env.model_copy(update={"view": kind, "screen_size": 42})


@pytest.mark.parametrize(
    ("name", "kind", "shape"),
    [
        ("tuple", "vector", (5,)),
        ("board", "grid", (3, 3, 1)),
        ("wrapped_grid", "grid", (7, 7, 3)),
        ("rgb_first", "screen", (42, 42)),
        ("stacked", "planes", (42, 42, 4)),
        ("picture_and_more", "screen", (42 * 42 + 2,)),
    ],
)
def test_each_space_gets_its_likeliest_view(name, kind, shape):
    space = SPACES[name]
    view = view_of(space, seen_as(kind_of(space)))
    assert (kind_of(space), view.shape, view.frame(space.sample()).shape) == (kind, shape, shape)


@pytest.mark.parametrize(("kind", "shape"), [("grid", (50, 30, 3)), ("vector", (4500,))])
def test_a_picture_can_keep_its_size(kind, shape):
    assert view_of(SPACES["rgb"], seen_as(kind)).frame(SPACES["rgb"].sample()).shape == shape
