"""Frozen dataclasses to plain data and back. Only classes with a tag are ever built, so loading runs no stored code."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from llp_spark.saving import tags
from llp_spark.saving.tags import Tag

_CLASS = "class"
_TAG_OF_KIND = {tag.kind: tag for tag in tags.ALL}


def to_state(value: Any) -> Any:
    """Nested dicts and lists whose leaves are JSON values or numpy arrays."""
    if is_dataclass(value):
        tag = _tag_of(type(value))
        parts = {stored: to_state(getattr(value, attribute)) for stored, attribute in _attributes(tag).items()}
        return {_CLASS: tag.name} | parts
    if isinstance(value, tuple):
        return [to_state(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_state(state: Any, allowed: Iterable[Tag]) -> Any:
    """The value that `to_state` was given. A class or a field that is not among the `allowed` raises KeyError."""
    by_name = {tag.name: tag for tag in allowed}

    def build(value: Any) -> Any:
        if isinstance(value, dict) and _CLASS in value:
            tag = by_name[value[_CLASS]]
            attributes = _attributes(tag)
            return tag.kind(**{attributes[stored]: build(part) for stored, part in value.items() if stored != _CLASS})
        return tuple(map(build, value)) if isinstance(value, list) else value

    return build(state)


def _tag_of(kind: type) -> Tag:
    """A subclass that only adds methods is stored as its base."""
    for base in kind.__mro__:
        if base in _TAG_OF_KIND:
            return _TAG_OF_KIND[base]
    raise TypeError(f"{kind.__name__} has no tag, so it cannot be saved")


def _attributes(tag: Tag) -> dict[str, str]:
    """From each stored field to the attribute that holds it."""
    return dict(zip(tag.fields.split(), (field.name for field in fields(tag.kind)), strict=True))
