"""Arguments that must not travel: keys, tokens and passwords."""

import re
from typing import Any

HIDDEN = "<hidden>"
_SECRET_NAME = re.compile(r"(^|[_.-])(api_?key|token|password|secret)$", re.I)


def redacted(value: Any) -> Any:
    """Plain settings, nested or by dotted key, without the values whose names say secret."""
    if isinstance(value, dict):
        return {k: HIDDEN if _SECRET_NAME.search(str(k)) else redacted(x) for k, x in value.items()}
    return [redacted(item) for item in value] if isinstance(value, list | tuple) else value
