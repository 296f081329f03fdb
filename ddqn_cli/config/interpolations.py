"""Filling in each `${...}` within limits, but for the variables that arguments refer to."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from omegaconf import Container, DictConfig, OmegaConf

from ddqn_cli.config.fields import is_argument
from ddqn_cli.config.overrides import quoted, uninterpolated
from ddqn_cli.config.secrets import is_secret, names_secret, texts_in, variables_in
from ddqn_cli.config.yaml_limits import MOST_REFERENCES
from ddqn_cli.errors import UsageError
from ddqn_cli.plugins import looked_up, refers_to_variable

_MOST_CHARACTERS = 100_000  # that the references of a job's settings read and give, in all
_TOO_MUCH = (
    f"The ${{...}} in the settings follow more than {MOST_REFERENCES:,} references, or stand for "
    f"more than {_MOST_CHARACTERS:,} characters, the limits. Write the values out."
)
_LATER = re.compile("\0([0-9a-f]+)\0")  # a reference in hexadecimal, which no resolver alters


@contextmanager
def _around(method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """OmegaConf has no hook into an interpolation, and Hydra resolves some as it composes."""
    original = getattr(Container, method)
    setattr(Container, method, lambda *args, **kwargs: wrapper(original, *args, **kwargs))
    try:
        yield
    finally:
        setattr(Container, method, original)


@contextmanager
def limited() -> Iterator[None]:
    """Within, OmegaConf gives up as soon as its interpolations pass a limit."""
    references = characters = 0

    def check() -> None:
        if references > MOST_REFERENCES or characters > _MOST_CHARACTERS:
            raise UsageError(_TOO_MUCH)

    def count(resolve: Callable[..., Any], parent: Container, parse_tree: Any, **more: Any) -> Any:
        nonlocal references, characters
        text = parse_tree.getText()
        references, characters = references + text.count("${"), characters + len(text)
        check()
        value = resolve(parent, parse_tree, **more)
        characters += len(text := str(value)) + 10 * text.count(",")  # items cost more than text
        check()
        return value

    with _around("resolve_parse_tree", count):
        try:
            yield
        finally:
            check()  # OmegaConf wraps the error, and in places drops it


def check_hydras_own(config: DictConfig) -> DictConfig:
    """Try the references under `hydra`, which its plugins follow where no limit holds."""
    for key, text in texts_in(OmegaConf.to_container(config.hydra), "hydra"):
        if "${" in text and not key.startswith(("hydra.overrides", "hydra.job.override")):
            value = OmegaConf.select(config, key, throw_on_resolution_failure=False)
            if isinstance(value, Container):
                OmegaConf.to_container(value, resolve=True)
    return config


def resolved(config: DictConfig) -> dict[str, Any]:
    """Plain values. A declared setting takes a variable's value, and an argument its reference."""
    written = dict(texts_in(OmegaConf.to_container(config)))
    tree = _deferring(config)
    texts = dict(texts_in(tree))
    for key, text in texts.items():
        _check_shown(key, written.get(key, ""), text)
    if declared := [key for key in texts if _LATER.search(texts[key]) and not is_argument(key)]:
        config = OmegaConf.create(_mapped(tree, lambda key, text: uninterpolated(text)))
        for key in declared:
            value = looked_up(_notation(texts[key]), key)
            OmegaConf.update(config, key, _mapped(value, lambda key, text: uninterpolated(text)))
        for key in written.keys() & texts.keys() - set(declared):  # they may refer to those
            OmegaConf.update(config, key, written[key])
        tree = _deferring(config)
    return _mapped(tree, _as_saved)


def _deferring(config: DictConfig) -> dict[str, Any]:
    def defer(evaluate: Callable[..., Any], parent: Container, **call: Any) -> Any:
        name, arguments = call["inter_type"], call["inter_args"]
        is_of_variable = any(_LATER.search(str(each)) for each in arguments)
        if not (name == "oc.env" or (name in ("oc.decode", "oc.create") and is_of_variable)):
            return evaluate(parent, **call)
        reference = f"${{{name}:{','.join(map(_as_argument, arguments))}}}"
        return f"\0{reference.encode().hex()}\0"

    with _around("_evaluate_custom_resolver", defer):
        tree: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return tree


def _as_argument(value: Any) -> str:
    text = "null" if value is None else str(value)
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII) or _LATER.fullmatch(text)
    return _notation(text) if is_plain else quoted(_notation(text))


def _notation(text: str) -> str:
    """As OmegaConf writes it: references as such, and all around them escaped."""
    text = re.sub(rf"(\\+)(?={_LATER.pattern})", r"\1\1", uninterpolated(text))
    return _LATER.sub(lambda later: bytes.fromhex(later[1]).decode(), text)


def _as_saved(key: str, text: str) -> str:
    is_looked_up = is_argument(key) and (_LATER.search(text) or refers_to_variable(text))
    return _notation(text) if is_looked_up else text


def _check_shown(key: str, written: str, text: str) -> None:
    """Refuse a reference that copies a secret to where it would be saved and shown."""
    sources = re.findall(r"(?<!\\)\$\{\s*([\w.]+)\s*\}", written)
    if not is_argument(key):
        sources += variables_in(_notation(text) if _LATER.search(text) else "")
    elif names_secret(key) or _LATER.search(text):
        return
    for source in sources:
        if is_secret(source.lstrip("$"), _LATER.sub("x", text)):
            raise UsageError(
                f"{key} would be saved and shown with the secret {source} in it. Only an argument "
                "can hold one, and within a longer text only as ${oc.env:NAME}."
            )


def _mapped(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _mapped(item, change, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change, key) for item in value]
    return change(key, value) if isinstance(value, str) else value
