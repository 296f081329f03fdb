"""`ddqn play`: a person plays a two-player game against saved weights."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ddqn_cli.config.fields import applied, parse
from ddqn_cli.config.options import PlaySettings
from ddqn_cli.config.overrides import read_overrides
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.video import Recorder, check_video
from ddqn_cli.envs.window import check_display
from ddqn_cli.errors import UsageError
from ddqn_cli.games.board import Board, open_boards
from ddqn_cli.games.players import network_player, with_true_gaps
from ddqn_cli.games.sitting import Sitting, replay
from ddqn_cli.games.terminal import play_in_terminal
from ddqn_cli.games.window import play_in_window
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.terminal import Terminal, command
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.own_code import check_code
from ddqn_cli.training.runtime import choose_runtime, configured

_LAST_SECONDS = 2  # for which a video shows the end


def play(path: Path, overrides: Sequence[str] = ()) -> None:
    options = parse(PlaySettings, applied(read_overrides(overrides), {}))
    weights, terminal = find_weights(path), Terminal()
    env = weights.eval_env
    if not env.self_play:
        raise UsageError(
            f"{env.name} is no two-player game, so there is no seat for you. To watch the agent:\n"
            f"  {command('evaluate', path, 'render=true')}"
        )
    check_code(weights, env, options.trust, terminal)
    if options.video:
        check_video(Path(options.video))
        Board(env, watched=True).close()  # it refuses a game without a picture
    if options.render:
        check_display("render")
    with configured(choose_runtime("cpu", 1), deterministic=False), open_boards(env, 1) as (board,):
        agent = network_player(load_network(weights, board.task, "cpu"), weights.env, board)
        terminal.info(f"You play {env.name} against {weights.path}, and move {options.seat}.")
        agent = with_true_gaps(agent, weights.agent.advantage_learning)
        sitting = Sitting(board, agent, options.seat == "first", options.seed)
        if options.render:
            play_in_window(sitting, env.name)
        else:
            play_in_terminal(sitting)
    if options.video and sitting.record:
        _film(env, *sitting.record, Path(options.video))
        terminal.info(f"Wrote the last game to {options.video}")
    elif options.video:
        terminal.info(f"You made no move, so {options.video} was not written.")


def _film(env: EnvSettings, seed: int, seat: int, moves: list[int], path: Path) -> None:
    """The game is played once more, so the moves that were taken back are not seen."""
    with open_boards(env, 1, watched=True) as (board,), closing(Recorder(path)) as recorder:
        board.viewer = seat
        replay(board, seed, [])
        recorder.on_frame(board)
        board.watch(recorder.on_frame)
        replay(board, seed, moves)
        for _ in range(round(_LAST_SECONDS * board.rate)):
            recorder.on_frame(board)
        recorder.on_episode_end()
