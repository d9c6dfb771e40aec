"""How a name that a user gives finds its column, in a table of any engine."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from llp_spark.errors import InputError, quote_some

ColumnPath = tuple[int, ...]  # the position of a column, then that of each nested field
NamesUnder = Callable[[ColumnPath], Sequence[str]]  # the fields at a path; at the empty one, the table's columns

PICK_ONE = "Name one of those."
NAMES_SHOWN = 20  # in a message that lists the names to choose from
_OUR_PREFIX = "__llp_spark_"


def find_path(name: str, names_under: NamesUnder, within: ColumnPath = ()) -> ColumnPath | None:
    """The column called `name` or, if there is none, the nested field at that dotted path. Letter case is ignored."""
    names = [own.lower() for own in names_under(within)]
    wanted = name.lower()
    unquoted = wanted.strip("`").replace("``", "`")
    for spelling in (wanted, unquoted):
        if names.count(spelling) > 1:
            raise InputError(f'The data have {names.count(spelling)} columns called "{name}". Rename all but one.')
        if spelling in names:
            return (*within, names.index(spelling))
    for position, own in enumerate(names):
        escaped = own.replace("`", "``")
        for prefix in (f"{own}.", f"`{escaped}`."):
            if wanted.startswith(prefix) and (path := find_path(name[len(prefix) :], names_under, (*within, position))):
                return path
    return None


def require_path(name: str, names_under: NamesUnder, remedy: str) -> ColumnPath:
    """As `find_path`, for a column that must be there. `remedy` ends the error, unless a name is close."""
    path = find_path(name, names_under)
    if path is None:
        theirs = [own for own in names_under(()) if not own.startswith(_OUR_PREFIX)]
        listed = quote_some(theirs, limit=NAMES_SHOWN)
        hint = did_you_mean(name, theirs) or remedy
        if "," in name:
            hint = f"For several columns, give a list of names. {hint}"
        raise InputError(f'The data have no column "{name}". Their columns are {listed or "none"}. {hint}')
    return path


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The sentence that offers the nearest known name; empty if none is near."""
    near = get_close_matches(name, list(known), 1)
    return f'Did you mean "{near[0]}"?' if near else ""


def as_list(values: Any) -> list[Any]:
    """None, one value, or several in any holder: a list, a pandas Series or Index, an array, a dict's keys."""
    if values is None:
        return []
    for method in ("to_pylist", "tolist"):
        values = getattr(values, method)() if hasattr(values, method) else values
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
