"""What the name of a column or a row says about it."""

import re

from llp_spark.tables.layout import COUNTS, PERCENTAGES

SHARES = "shares"  # fractions or percentages
LABEL_NAMES = ("label", "class")
VALUE_NAMES = ("count", "proportion")
TOTAL_CELL = r"\W*(grand |sub[ -]?|overall )?totals?([ _](votes?|ballots|count|all))?([ _]cast)?\W*"

_PERCENT_WORDS = {"%", "pct", "percent", "percentage", "percentages", "perc"}
_SHARE_WORDS = {"proportion", "proportions", "share", "fraction", "frac", "rate", "ratio", "prop", "ctr", "cvr"}
_COUNT_WORDS = {"count", "counts", "n", "num", "number", "votes", "conversions", "positives", "clicks", "cases"}
_SIZE_NAMES = {"n", "size", "rows", "n rows", "bag size", "population", "impressions", "trials", "denominator"}
_STRAY_WORDS = {"id", "fips", "geoid", "code", "zip", "index", "idx", "year", "rank", "diff", "difference", "margin"}
_STRAY_WORDS |= {"number", "nr", "key", "district", "ward", "precinct", "county", "tract", "week", "month"}
_CROWD_WORDS = {"all", "sum", "registered", "eligible", "electorate", "voters", "ballots", "users", "customers"}
_CROWD_WORDS |= {"visitors", "visits", "sessions", "views", "clicks", "sent", "mailed", "messages", "emails", "count"}
_CONTEST_WORDS = {"office", "contest", "race", "election", "question", "measure", "metric", "variable", "topic"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|%", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def units_named(name: str) -> str | None:
    """Percentages, shares of either kind, counts, or None where the name does not say."""
    words = _words(name)
    for units, known in ((PERCENTAGES, _PERCENT_WORDS), (SHARES, _SHARE_WORDS), (COUNTS, _COUNT_WORDS)):
        if known.intersection(words):
            return units
    return None


def is_plain_total(name: str) -> bool:
    return re.fullmatch(TOTAL_CELL, name, re.IGNORECASE) is not None


def is_total(name: str) -> bool:
    words = _words(name)
    return is_plain_total(name) or "total" in words or " ".join(words) in _SIZE_NAMES


def is_index(name: str) -> bool:
    """Whether this is what programs call the row numbers that they add."""
    return re.fullmatch(r"|unnamed: \d+|_c0|__index_level_0__|index|level_0|row|#|\.\.\.1", name.casefold()) is not None


def is_stray(name: str) -> bool:
    return not name or bool(_STRAY_WORDS.intersection(_words(name)[-1:]))


def may_be_everyone(name: str, others: list[str]) -> bool:
    """Whether a column such as "visitors" could count the whole bag; not beside "non_visitors"."""
    words = _words(name)
    return bool(_CROWD_WORDS.intersection(words)) and not any(
        set(words) & set(_words(other)) or name.casefold() in other.casefold() for other in others
    )


def is_contest(name: str) -> bool:
    return bool(_CONTEST_WORDS.intersection(_words(name)))


def is_party(name: str) -> bool:
    return "party" in _words(name)
