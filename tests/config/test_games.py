import pytest
from ale_py import ALEInterface, roms

from ddqn_cli.config.games import all_games, find_game
from ddqn_cli.errors import UsageError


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
