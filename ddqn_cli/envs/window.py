"""A window on an environment. Closing it ends the show, and nothing else."""

import os
import time
from types import ModuleType

from ddqn_cli.envs.base import Camera
from ddqn_cli.errors import UsageError, require_extra

_GLANCE_SECONDS = 1 / 30


def _pygame() -> ModuleType:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # signals are the run's to handle
    import pygame

    return pygame


def check_display(key: str) -> None:
    require_extra("video", f"{key}=true")
    pygame = _pygame()
    try:
        pygame.display.init()
        unseen = pygame.display.get_driver() in ("offscreen", "dummy")
    except pygame.error:
        unseen = True
    if unseen and os.environ.get("SDL_VIDEODRIVER") not in ("offscreen", "dummy"):
        raise UsageError(
            f"{key}=true opens a window, and there is no display here. Use {key}=false; "
            "`ddqn evaluate RUN video=game.mp4` needs none."
        )


class Window:
    """If `paced` it holds play to its real speed. Otherwise it only glances at it."""

    def __init__(self, title: str, paced: bool) -> None:
        self._pygame, self._title, self._paced = _pygame(), title, paced
        self._closed, self._due = False, 0.0

    def on_frame(self, camera: Camera) -> None:
        if self._closed or (not self._paced and time.monotonic() < self._due):
            return
        time.sleep(max(0, self._due - time.monotonic()))
        self._due = time.monotonic() + (1 / camera.rate if self._paced else _GLANCE_SECONDS)
        pygame, picture = self._pygame, camera.picture().swapaxes(0, 1)
        if (screen := pygame.display.get_surface()) is None:
            screen = pygame.display.set_mode(picture.shape[:2], pygame.RESIZABLE)
            pygame.display.set_caption(self._title)
        shown = pygame.transform.scale(pygame.surfarray.make_surface(picture), screen.get_size())
        screen.blit(shown, (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self._closed = True
        self._pygame.display.quit()
