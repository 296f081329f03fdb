"""The settings that depend on the task: every `auto` among them, and the cap on episodes.

They are settled before a run begins, so saved settings do not depend on a later release's choices.
"""

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ddqn_cli.config.budgets import quick_for
from ddqn_cli.config.fields import applied, flatten, parse
from ddqn_cli.config.fits import classic_for
from ddqn_cli.config.games import LOG
from ddqn_cli.config.presets import values_of
from ddqn_cli.config.settings import EnvSettings, ModelSettings, frame_skip_of
from ddqn_cli.errors import UsageError

if TYPE_CHECKING:
    from ddqn_cli.envs.probe import Traits

AUTO = "auto"
# For each kind of observation: the model, and the frames that it takes to see what moves.
_FITS = {"vector": ("mlp", 1), "grid": ("grid", 1), "planes": ("small", 1), "screen": ("small", 4)}
_HORIZON = 200  # steps
_SHORTEST_SIDE = 24  # that the convolutions of `small` leave anything of


class Recipe(NamedTuple):
    """The shipped recipe that is chosen, or that a user's builds on."""

    name: str | None
    replaced: Collection[str] = ()  # the groups of which the user's files list an option


class Fitter:
    """Looks at each task once. Its two `spaces` stand in where there is no task to make."""

    def __init__(self, spaces: tuple[Any, Any] | None = None) -> None:
        self._spaces = spaces
        self._seen: dict[str, Traits] = {}

    def choices(
        self,
        raw: dict[str, Any],
        given: Collection[str],
        groups: Mapping[str, str | None],
        recipe: Recipe,
    ) -> dict[str, Any]:
        """The values, by dotted key, that fit the task of `raw`.

        `given` are the user's keys and those that they imply, and `groups` each group's option.
        """
        sections = [raw.get(name) for name in ("env", "model", "agent", "buffer", "loss", "eval")]
        if not all(isinstance(section, dict) for section in sections):
            return {}
        env = raw["env"]
        traits = self._traits(raw, recipe.name == "classic") if env.get("id") else None
        fits = _for_rewards(raw, traits)
        screen = {"view": "screen", "frame_stack": 4, "screen_size": 40, "scale_free": False}
        screen |= {"most_combinations": 4096, "self_play": False, "show_seat": False}
        fits |= {"model": _preset("small"), "env": screen}
        unless_given: dict[str, Any] = {}
        if traits:
            _check_mask(env, traits)
            fits |= _for_task(traits, str(env.get("view")))
            fits["env"]["most_combinations"] = _most_combinations(raw, traits)
            if recipe.name == "classic":
                own = classic_for(traits, _is_factored(raw, traits)).items()
                chosen = {*filter(groups.get, groups), *recipe.replaced}
                unless_given = {key: x for key, x in own if key.partition(".")[0] not in chosen}
            if traits.game:
                searches = ["search:2"] * traits.game.can_be_copied
                fits["eval"] = {"opponent": ["random", *searches] * bool(env["self_play"])}
                unless_given["agent.curiosity"] = 0
            if traits.has_time_limit:
                unless_given["env.max_episode_frames"] = 0
            if env.get("single_instance") is True or traits.single_instance:
                unless_given["env.num_envs"] = 1
        elif env.get("view") == "ram":
            fits["env"]["scale_free"] = True
            # A recipe's convolutions cannot read it.
            if not groups.get("model") and "model" not in given:
                unless_given = {
                    f"model.{key}": value
                    for key, value in _preset("mlp").items()
                    if key not in ("defaults", "path", "kwargs", "squash_input")
                }
        if not traits and recipe.name == "quick":
            unless_given |= quick_for(raw)
        if _names_any(raw, "model.path", "transform.path"):  # it may count on a grid's own planes
            fits["model"] = fits["model"] | {"categories": False}
        is_free = (fits["env"] if env.get("scale_free") == AUTO else env).get("scale_free")
        fits["model"] = fits["model"] | {"squash_input": is_free}
        autos = {
            f"{section}.{key}": values[key]
            for section, values in fits.items()
            for key, value in raw[section].items()
            if value == AUTO and key in values
        }
        is_sized = "env.screen_size" in given or "model.native_screen" in given
        if env.get("id") and (env.get("screen_size") == AUTO or not is_sized):
            autos |= _for_strides(applied(autos, raw))
        return autos | {key: value for key, value in unless_given.items() if key not in given}

    def recipe_for(self, raw: dict[str, Any]) -> str | None:
        """The recipe that takes the place of `classic`, if the task is a game."""
        is_task = isinstance(raw.get("env"), dict) and raw["env"].get("id")
        is_whole = all(isinstance(raw.get(name), dict) for name in ("agent", "eval"))
        if not (is_task and is_whole and (game := self._traits(raw, True).game)):
            return None
        return "board" if game.has_board else "self_play"

    def _traits(self, raw: dict[str, Any], is_fitted: bool) -> "Traits":
        env = raw["env"]
        needs_several = env.get("num_envs") != 1 or raw["eval"].get("every") != 0
        tries_two = env.get("single_instance") == AUTO and needs_several
        plays = is_fitted or raw["agent"].get("gamma") == AUTO
        keys = ("id", "kwargs", "options", "wrappers", "action_mask", "mask_key", "action_bins")
        if (key := repr([tries_two, plays, *map(env.get, (*keys, "spaces"))])) not in self._seen:
            settings = _checked(env)
            # Only now, so that other mistakes are reported at once.
            from ddqn_cli.envs import probe

            if self._spaces is None:
                self._seen[key] = probe.traits_of_task(settings, tries_two, plays)
            else:
                self._seen[key] = probe.traits_of_spaces(*self._spaces, settings)
        return self._seen[key]


def for_data(raw: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
    """The values, by dotted key, that follow from the log."""
    if not all(isinstance(raw.get(name), dict) for name in ("data", "env", "agent", "buffer")):
        return {}
    if raw["data"].get("path"):
        from ddqn_cli.logs.fitting import fitted_to_log

        return fitted_to_log(raw, given)
    if raw["env"].get("id") == LOG:
        raise UsageError("env=log needs the log, as in data.path=orders.csv.")
    return {}


def _check_mask(env: dict[str, Any], traits: "Traits") -> None:
    asked, name = str(env.get("action_mask")).lower(), traits.possible_mask
    is_expected = asked in ("true", "1") or (asked == AUTO and (name or env["mask_key"] != AUTO))
    if traits.is_masked or not is_expected:
        return
    if name:
        raise UsageError(
            f"{env['id']} gives {name}, which may be an action mask. If 1 there means legal, add "
            f"env.mask_key={name}. Otherwise add env.action_mask=false."
        )
    raise UsageError(
        f"env.action_mask expects a mask, and {env['id']} has no {traits.mask_key} in its info or "
        "observation, and no method action_masks. Set env.mask_key, or env.action_mask=false."
    )


def _for_task(traits: "Traits", view: str) -> dict[str, Any]:
    game = traits.game
    if view not in _FITS:
        view = "vector" if game and traits.view == "grid" and not game.has_board else traits.view
    name, stack = ("board", 1) if game and view == "grid" else _FITS[view]
    model = _preset(name) | {"categories": view == "grid" and traits.has_categories}
    # As many pixels as the model is made for, in the picture's own proportions.
    side, stretch = model["native_screen"], math.sqrt(traits.aspect)
    sides = [max(round(side * factor), _SHORTEST_SIDE) for factor in (stretch, 1 / stretch)]
    env = {
        "view": view,
        "frame_stack": 1 if traits.is_stacked or game else stack,
        "screen_size": side if traits.aspect == 1 or name != "small" else sides,
        "action_mask": traits.is_masked,
        "mask_key": traits.mask_key,
        "single_instance": traits.single_instance,
        "scale_free": True,
        "self_play": bool(game),
        "show_seat": bool(game and game.needs_seat),
    }
    return {"model": model, "env": env}


def _most_combinations(raw: dict[str, Any], traits: "Traits") -> int:
    """A mask may forbid single combinations, though hardly those of bins. Some parts need all."""
    if raw["env"].get("most_combinations") != AUTO:
        return _checked(raw["env"]).most_combinations
    needs_all = _names_any(raw, "loss.path", "explore.path", "init.replay", "agent.munchausen")
    return 4096 if needs_all or (traits.is_masked and not traits.is_binned) else 128


def _is_factored(raw: dict[str, Any], traits: "Traits") -> bool:
    return traits.combinations > _most_combinations(raw, traits)


def _names_any(raw: dict[str, Any], *keys: str) -> bool:
    return any(map(flatten(raw).get, keys))


def _discount(traits: "Traits | None", frame_skip: int) -> float:
    horizon = traits.rewards.horizon / frame_skip if traits and traits.rewards.horizon else _HORIZON
    return round(1 - 1 / max(horizon, 2), 3)


def _for_strides(raw: dict[str, Any]) -> dict[str, Any]:
    """Convolutions without padding skip a picture's last rows and columns unless its size fits."""
    if raw["env"].get("view") not in ("screen", "planes"):
        return {}
    model, size = parse(ModelSettings, raw["model"], "model"), raw["env"]["screen_size"]
    if model.path or model.residual_blocks or model.padded:
        return {}
    if isinstance(size, list):
        return {"env.screen_size": [_covered(side, model) for side in size]}
    return {"env.screen_size": _covered(size, model)}


def _covered(side: int, model: ModelSettings) -> int:
    """The nearest side that the convolutions read to its end."""
    spare, stride = side - model.receptive_field, math.prod(stride for _, _, stride in model.convs)
    return model.receptive_field + round(spare / stride) * stride if spare > 0 else side


def _for_rewards(raw: dict[str, Any], traits: "Traits | None") -> dict[str, Any]:
    """The Huber loss, and priorities that are only partly corrected, bend raw rewards' mean."""
    agent, is_raw = raw["agent"], str(raw["env"].get("clip_rewards")).lower() not in ("true", "1")
    head = agent.get("head")
    if head == AUTO:
        head = "q" if agent.get("loss") != AUTO or agent.get("shared_bias") is True else "histogram"
        # Bins cost much for many options, and gain nothing where all rewards are of one size.
        is_even = traits and (traits.rewards.horizon or _is_factored(raw, traits))
        head = "scaled" if head == "histogram" and is_even else head
    is_plain_q = head == "q" and not raw["loss"].get("path")
    return {
        "agent": {
            "head": head,
            "gamma": _discount(traits, frame_skip_of(raw["env"], "env")),
            "loss": "mse" if is_raw and is_plain_q else "huber",
            "histogram_limit": None if is_raw else 50,
        },
        "buffer": {"beta": 1 if is_raw else 0.4},
    }


def _checked(env: dict[str, Any]) -> EnvSettings:
    unsettled = {"view": "screen", "frame_stack": 1, "screen_size": 1, "max_episode_frames": 0}
    trial = env | unsettled | {"scale_free": True, "self_play": False}
    trial["most_combinations"] = str(env.get("most_combinations")).replace(AUTO, "4096")
    settings = parse(EnvSettings, trial, "env", frame_skip=frame_skip_of(env, "env"))
    return settings.model_copy(update={"self_play": True})  # so that a game, too, can be opened


def _preset(name: str) -> dict[str, Any]:
    return values_of("model/_base") | values_of(f"model/{name}")
