"""How every learner's summary is printed."""

from collections.abc import Iterable
from textwrap import fill
from typing import Any

from llp_spark.errors import quote_some

_HEADING_WIDTH = 12
_LINE_WIDTH = 116
_COLUMNS_SHOWN = 30


def fit_line(summary: Any) -> str:
    """For a summary with a kernel, a bandwidth, a penalty, its passes and whether it converged."""
    width = f", bandwidth {summary.bandwidth:g}" if summary.bandwidth else ""
    passes = f"{summary.passes} pass{'es' * (summary.passes != 1)}"
    ending = "" if summary.converged else ", STOPPED SHORT of the optimum"
    return f"{summary.kernel} kernel{width}, lambda {summary.penalty:.2g}, {passes}{ending}"


def column_lines(columns: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """From each column's name and what it was read as. Summaries of formats 1 and 2 have none."""
    names: dict[str, list[str]] = {}
    for name, reading in columns:
        names.setdefault(reading, []).append(name)
    text = "; ".join(f"{quote_some(group, limit=_COLUMNS_SHOWN)} as {reading}" for reading, group in names.items())
    return [("Read", text)] if names else []


def under_headings(lines: Iterable[tuple[str, str]]) -> str:
    indent = " " * _HEADING_WIDTH
    return "\n".join(
        fill(f"{heading:<{_HEADING_WIDTH}}{text}", _LINE_WIDTH, subsequent_indent=indent) for heading, text in lines
    )
