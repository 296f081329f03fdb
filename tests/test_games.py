import statistics

import pytest
from ale_py import ALEInterface, roms

from ddqn_cli.errors import UsageError
from ddqn_cli.games import _published_table, all_games, find_game, human_normalized


@pytest.mark.parametrize(
    "name",
    ["space_invaders", "SpaceInvaders", "ALE/SpaceInvaders-v5", "SpaceInvadersNoFrameskip-v4"],
)
def test_every_spelling_finds_the_game(name):
    assert find_game(name) == "space_invaders"


def test_the_games_are_those_that_the_emulator_supports():
    ids = roms.get_all_rom_ids()
    supported = [game for game in ids if ALEInterface.isSupportedROM(roms.get_rom_path(game))]
    assert all_games() == sorted(supported)


def test_a_rom_that_would_end_the_process_is_refused():
    with pytest.raises(UsageError, match="cannot run Combat"):
        find_game("Combat")


def test_human_normalised_scores():
    assert human_normalized("pong", 20.9) == pytest.approx(1.178470, abs=1e-6)
    assert human_normalized("tetris", 1.0) is None
    for agent, median in (("dqn", 0.7908), ("double_dqn", 1.1785)):
        scores = [human_normalized(g, float(row[agent])) for g, row in _published_table().items()]
        assert statistics.median(scores) == pytest.approx(median, abs=1e-4)
