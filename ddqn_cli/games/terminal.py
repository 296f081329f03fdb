"""Playing by typed lines."""

import sys
import textwrap

from ddqn_cli.games.sitting import Sitting

_HELP = "Type a move's number, or undo, hint, swap, new or quit. A first letter is enough."
_WORDS = ("undo", "hint", "swap", "new", "quit")


def play_in_terminal(sitting: Sitting) -> None:
    print(_HELP)
    _show(sitting)
    while (word := _ask(sitting)) != "quit":
        if word == "hint":
            name_of, hints = sitting.display.name_of, sitting.hints()
            print("The agent's value of each move, for you:" if hints else "The game is over.")
            print("".join(f"  {name_of(move)}: {x:+.2f}\n" for move, x in hints.items()), end="")
        elif problem := _do(sitting, word):
            print(problem)
        else:
            _show(sitting)


def _ask(sitting: Sitting) -> str:
    try:
        line = input("Your move: " if sitting.legal else "Undo, swap, new or quit: ")
    except EOFError:
        print()
        return "quit"
    except UnicodeDecodeError:
        line = "?"
    if not sys.stdin.isatty():
        print()
    line = line.strip().lower()
    return next((word for word in _WORDS if line and word.startswith(line)), line)


def _do(sitting: Sitting, word: str) -> str | None:
    """Returns why it could not be done, if it could not."""
    first = sitting.display.first
    moves = {str(first + move): move for move in sitting.legal}
    if word in moves:
        sitting.play(moves[word])
    elif word == "undo":
        return None if sitting.take_back() else "There is no move to take back."
    elif word == "swap":
        sitting.swap_seats()
    elif word == "new":
        sitting.new_game()
    elif not moves:
        return "The game is over."
    else:
        return f"{word[:20]!a} is not a legal move. {_HELP}\n{_legal(sitting)}"
    return None


def _show(sitting: Sitting) -> None:
    for answer in sitting.answers:
        print(f"The agent plays {answer}.")
    print(f"\n{sitting.display.text()}\n")
    print(_legal(sitting) if sitting.legal else sitting.verdict)


def _legal(sitting: Sitting) -> str:
    names = ", ".join(map(sitting.display.name_of, sitting.legal))
    return textwrap.fill(f"Legal moves: {names}", 98, subsequent_indent="  ")
