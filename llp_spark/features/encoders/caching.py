"""Look-up tables that are built once in each process, and never sent to another."""

from dataclasses import fields
from typing import Any


class PickledWithoutCaches:
    """For a dataclass whose cached properties are quicker to rebuild than to send with every task."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
