"""Arguments that must not travel: keys, tokens, passwords, and what environment variables hold."""

import functools
import hashlib
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ddqn_cli.plugins import HIDDEN, SWITCHES, refers_to_variable, stand_in_variable

if TYPE_CHECKING:
    from ddqn_cli.config.settings import Settings

# These two are matched with a name's words, joined by underscores.
_SECRET = re.compile(
    r"(^|_)(key|pass|pwd?|cookie|bearer|jwt)$|token$|(api|access|auth|private|licen[cs]e)_?(key|token)"
    r"|secret|passw(or)?d|passphrase|credential|(^|_)o?auth(n|ent[a-z]+|ori[sz]ation)?(_|$)"
)
_HARMLESS = re.compile(
    r"_(file|path|dir|name|type|mode|method)$|(^|_)(obs|observation|state|action|reward|info|mask"
    r"|goal|image|pixels?|render|stats|metric|sort|dict|input|output|player|pad|[be]os)_(key|token)$"
)
_VARIABLE = re.compile(r"\$\{oc\.env:\s*([^,}]*)")
_WITH_DEFAULT = re.compile(r"\$\{oc\.env:[^,}]*,(?!\s*(null\s*\}|''|'?\$\{))")
_NUMBERS = re.compile(r"[-+\d.,e]+")
_TYPED_ENTRY = re.compile(
    r"""(?<=[{,])(\s*([\w.-]+)\s*:\s*)(?=('.*?'|".*?"|\[.*?\]|\{.*?\}|(?:\$\{.*?\}|[^,}])+))"""
)
_SHORTEST = 6  # a shorter value cannot be told from the words of a message
_literals: set[str] = set()  # of all settings that this process has read
_variables: set[str] = set()


@functools.cache
def names_secret(key: str) -> bool:
    """Whether any part of a dotted key says that it is a key, a token or a password."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()
    names = (name.rstrip("_0123456789") for name in words.split("."))
    return any(_SECRET.search(name) and not _HARMLESS.search(name) for name in names)


def is_secret(key: str, value: Any) -> bool:
    """Numbers and switches are none, and neither is a mere reference to a variable."""
    if not (isinstance(value, str) and value and names_secret(key)):
        return False
    if refers_to_variable(value):
        return bool(_WITH_DEFAULT.search(value))
    return value.lower() not in SWITCHES


def redacted(value: Any, key: str = "") -> Any:
    """Plain settings, nested or by dotted key, with HIDDEN for each secret."""
    if isinstance(value, dict):
        return {name: redacted(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item, key) for item in value]
    return HIDDEN if is_secret(key, value) else value


def redacted_override(override: str) -> str:
    """A typed `key=value` with HIDDEN for each secret, also for those within braces."""
    key, _, text = override.partition("=")
    if _is_typed_secret(key, text):
        return f"{key}={HIDDEN}"
    for entry in reversed(list(_TYPED_ENTRY.finditer(text))):
        if _is_typed_secret(entry[2], entry[3]):
            text = text[: entry.end()] + text[entry.end() :].replace(entry[3], HIDDEN, 1)
    return f"{key}={text}" if text else override


def _is_typed_secret(key: str, text: str) -> bool:
    is_plain = _NUMBERS.fullmatch(text) or {*text.lower().split(",")} <= {"null", *SWITCHES}
    return is_secret(key, text) and not is_plain


def masked(key: str, text: str) -> str:
    """A typed value for a folder's name, which must still differ from one secret to the next."""
    if redacted_override(f"{key}={text}") == f"{key}={text}" or re.fullmatch(r"hidden-\w{6}", text):
        return text
    return f"hidden-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def remember(arguments: dict[str, Any]) -> dict[str, Any]:
    """Note what `scrubbed` is to look for."""
    for key, text in texts_in(arguments):
        _variables.update(_VARIABLE.findall(text))
        if is_secret(key, text):
            _literals.add(text)
    return arguments


def scrubbed(message: str, variables: bool = True) -> str:
    """A message without the secrets of any settings that were read, or their `variables`."""
    shown = dict.fromkeys(_literals, HIDDEN)
    if variables:
        shown |= {os.environ.get(name, ""): f"${{oc.env:{name}}}" for name in _variables}
    for value in sorted(shown, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            message = message.replace(value, shown[value]).replace(repr(value)[1:-1], shown[value])
    return message


def texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text within plain values, with its dotted key."""
    if isinstance(value, str):
        yield key.lstrip("."), value
    elif isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(item, f"{key}.{name}")


def variables_in(value: Any) -> list[str]:
    """The environment variables that plain settings would read, each as `$NAME`."""
    names = []
    for key, text in texts_in(value):
        names += _VARIABLE.findall(text)
        if text == HIDDEN and stand_in_variable(key) in os.environ:
            names.append(stand_in_variable(key))
    return [f"${name}" for name in dict.fromkeys(names)]


def needs_trust(settings: "Settings") -> list[str]:
    """What saved settings may do only with trust=true: import code, and read variables."""
    return [*settings.imports, *variables_in(settings.model_dump())]
