"""What the user is told: on the terminal, and again in the run's log."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from ddqn_cli.config.secrets import needs_trust, redacted_override, scrubbed
from ddqn_cli.config.settings import Settings
from ddqn_cli.runs.progress import Progress


def quote(word: str | Path) -> str:
    """`word` as this platform's shell must be given it."""
    if isinstance(word, Path) and str(word).startswith("-"):  # or it would be read as a flag
        word = f".{os.sep}{word}"
    word = str(word)
    return subprocess.list2cmdline([word]) if os.name == "nt" else shlex.quote(word)


def command(verb: str, *words: str | Path) -> str:
    """A command to type next, through the same launcher as the current one."""
    shown = (redacted_override(word) if isinstance(word, str) else word for word in words)
    return " ".join([os.environ.get("DDQN_COMMAND", "ddqn"), verb, *map(quote, shown)])


def trust_for(settings: Settings) -> list[str]:
    """What a command must add to open a run that imports the user's code, or reads variables."""
    return ["trust=true"] if needs_trust(settings) else []


def resume_command(run: Path, settings: Settings, *keys: str) -> str:
    """With the trust and the trackers that the run has had, which no folder can grant itself."""
    trackers = settings.log.trackers
    tracked = [f"log.trackers=[{','.join(trackers)}]"] if trackers else []
    return command("resume", run, *keys, *trust_for(settings), *tracked)


class Terminal:
    def __init__(self) -> None:
        self._log: Path | None = None
        self._unlogged: list[str] = []

    def log_to(self, log: Path) -> None:
        """From now on, append to `log`, beginning with what has been said so far."""
        self._log = log
        self._record("\n".join(self._unlogged))

    def info(self, text: str) -> None:
        self._record(text := scrubbed(text, variables=False))  # one may hold the run's own path
        with suppress(OSError):  # a closed terminal or pipe must not cost the run
            print(text, flush=True)

    def warn(self, text: str) -> None:
        self.error(f"Warning: {text}")

    def error(self, text: str) -> None:
        self._record(text := scrubbed(text, variables=False))
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)

    def note_failure(self, error: BaseException) -> None:
        """Log an error that the caller will show."""
        self._record(scrubbed(f"Error: {error}"))

    def _record(self, text: str) -> None:
        if self._log is None:
            self._unlogged.append(text)
            return
        run = self._log.parent
        if run.is_absolute():  # the folder must not know where it is
            text = text.replace(quote(run), ".").replace(str(run), ".")
        with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{text}\n" if text else "")

    def progress(self, total: int, unit: str) -> Progress:
        """A terminal gets a bar. Anything else gets a line now and then, and so does the log."""
        console = Console()
        if console.is_terminal:
            return Progress(total, unit, self._record, console)
        return Progress(total, unit, self.info, None)
