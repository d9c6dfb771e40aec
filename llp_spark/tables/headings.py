"""What the name of a column or a row says about it."""

import re

from llp_spark.tables.layout import COUNTS, PERCENTAGES

SHARES = "shares"  # fractions or percentages
LABEL_NAMES = ("label", "class")
TOTAL_ROW = r"\W*(grand |sub[ -]?|overall )?totals?([ _](votes?|ballots|count|all))?([ _]cast)?\W*"
TOTAL_CLASS = rf"{TOTAL_ROW}|(?-i:All)|(ins)?gesamt|summe|totaa?le?"  # pandas calls its margins "All"

_PERCENT_WORDS = {"%", "pct", "percent", "percentage", "percentages", "perc"}
_SHARE_WORDS = {"proportion", "proportions", "share", "fraction", "frac", "rate", "ratio", "prop", "ctr", "cvr"}
_EVENT_WORDS = {"conversions", "positives", "clicks", "cases", "deaths", "successes", "purchases", "buyers", "installs"}
_EVENT_WORDS |= {"signups", "defaults", "sum"}
_OPPOSITE_WORDS = {"no", "non", "not", "none", "neg", "negative", "negatives", "failures", "controls", "other", "rest"}
_COUNT_WORDS = {"count", "counts", "n", "num", "number", "votes"} | _EVENT_WORDS
_SIZE_NAMES = {"n", "size", "rows", "n rows", "bag size", "population", "impressions", "trials", "denominator"}
_CROWD_WORDS = {"total", "all", "sum", "count", "registered", "eligible", "electorate", "voters", "ballots", "turnout"}
_CROWD_WORDS |= {"users", "customers", "visitors", "visits", "sessions", "views", "clicks", "sent", "mailed"}
_CROWD_WORDS |= {"messages", "emails", "respondents", "patients", "tested", "attempts"}
_STRAY_WORDS = {"id", "fips", "geoid", "code", "zip", "index", "idx", "year", "rank", "diff", "difference", "margin"}
_STRAY_WORDS |= {"number", "nr", "key", "district", "ward", "precinct", "county", "tract", "week", "month"}
_STRAY_WORDS |= {"objectid", "oid", "fid", "gid", "uid", "rowid"}
_STRAY_WORDS |= {"lat", "lon", "latitude", "longitude", "area", "spend", "cost", "revenue"}
_CONTEST_WORDS = {"office", "contest", "race", "election", "question", "measure", "metric", "variable", "topic"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|[%‰]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _has(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(_words(name))


def units_named(name: str) -> str | None:
    """Percentages, shares of either kind, counts, or None where the name does not say."""
    kinds = ((PERCENTAGES, _PERCENT_WORDS), (SHARES, _SHARE_WORDS), (COUNTS, _COUNT_WORDS))
    return next((units for units, words in kinds if _has(name, words)), None)


def names_shares(name: str) -> bool:
    return units_named(name) in (SHARES, PERCENTAGES)


def is_per_thousands(name: str) -> bool:
    """Whether the name gives a unit that we do not read, as in "cases per 100k"."""
    return re.search(r"\bper ?(\d+ ?(k|m|000)|mille|million|thousand)|‰|\bbps\b", " ".join(_words(name))) is not None


def is_plain_total(name: str) -> bool:
    return re.fullmatch(TOTAL_CLASS, name, re.IGNORECASE) is not None


def is_total(name: str) -> bool:
    """Whether the name means a whole bag, as "total_voters" and "impressions" do, and "total_conversions" does not."""
    sized = " ".join(_words(name)) in _SIZE_NAMES
    return is_plain_total(name) or sized or (_has(name, {"total"}) and not is_event(name))


def is_event(name: str) -> bool:
    """Whether the name means positives alone, such as "conversions"."""
    return _has(name, _EVENT_WORDS) and not is_opposite(name)


def is_opposite(name: str) -> bool:
    return _has(name, _OPPOSITE_WORDS)


def is_crowd(name: str, others: list[str]) -> bool:
    """Whether a name such as "visitors" could mean the whole bag; not beside "non_visitors"."""
    crowd = _CROWD_WORDS.intersection(_words(name))
    if is_opposite(name) or not (crowd or is_total(name)):
        return False
    return not any(_has(other, crowd) or f"non{name}".casefold() == other.casefold() for other in others)


def is_index(name: str) -> bool:
    """Whether this is what programs call the row numbers that they add."""
    return re.fullmatch(r"|unnamed: \d+|_c0|__index_level_0__|index|level_0|row|#|\.\.\.1", name.casefold()) is not None


def is_stray(name: str) -> bool:
    return not _STRAY_WORDS.isdisjoint(_words(name)[-1:])


def is_turnout(name: str) -> bool:
    """Alone it is a rate or a count of positives. Beside other columns it is no class."""
    return _has(name, {"turnout"})


def is_contest(name: str) -> bool:
    """As "office" and "election_name" are, and "election_day" is not."""
    words = [word for word in _words(name) if word not in ("name", "id", "type", "title", "code")]
    return not _CONTEST_WORDS.isdisjoint(words[-1:])


def is_party(name: str) -> bool:
    return _has(name, {"party"})
