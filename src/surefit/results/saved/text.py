"""A saved model as text: strict JSON, laid out to be read, with a checksum."""

import hashlib
import json
import math
from typing import Any


def to_json(entries: dict[str, Any]) -> str:
    """Write every float in full, so that it reads back to the same bits."""
    entries = _with_named_numbers(entries)
    return _layout(entries | {"checksum": checksum(entries)}, 0) + "\n"


def with_numbers(value: Any) -> Any:
    """Undo `_with_named_numbers`."""
    if isinstance(value, list):
        return [with_numbers(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and value.get("number") in ("nan", "inf", "-inf"):
        return float(value["number"])
    return {key: with_numbers(item) for key, item in value.items()}


def _with_named_numbers(value: Any) -> Any:
    """JSON has no NaN or infinity, so write them as {"number": "nan"}."""
    if isinstance(value, dict):
        return {key: _with_named_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_named_numbers(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    return value


def _layout(value: Any, depth: int) -> str:
    """Give each entry of the two outer levels one line."""
    nested = isinstance(value, list) and any(isinstance(item, list) for item in value)
    if depth == 2 or not (value and (nested or isinstance(value, dict))):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(value, dict):
        items = [f"{_layout(key, 2)}: {_layout(item, depth + 1)}" for key, item in value.items()]
    else:
        items = [_layout(item, depth + 1) for item in value]
    opener, closer = "{}" if isinstance(value, dict) else "[]"
    indent = "\n" + "  " * depth
    return f"{opener}{indent}  {f',{indent}  '.join(items)}{indent}{closer}"


def checksum(document: dict[str, Any]) -> str:
    """Hash the content, so that reformatting the file does no harm but a changed digit shows."""
    content = json.dumps({key: value for key, value in document.items() if key != "checksum"})
    plain = json.dumps(json.loads(content, parse_int=float), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(plain.encode()).hexdigest()
