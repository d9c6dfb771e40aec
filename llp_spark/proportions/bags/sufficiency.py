"""Whether the totals say enough to learn from."""

from dataclasses import replace

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.numerics import ratio
from llp_spark.proportions.bags.evidence import Evidence

_LEAST_CONTRAST = 1e-10  # an eigenvalue of the shares' correlations; a smaller one is rounding
_LEAST_PART = 1e-3  # of a class in a direction that the shares leave open, for the message to name it


def why_unlearnable(evidence: Evidence) -> str | None:
    """Why nothing can be learned from this evidence, with the remedy. None if something can."""
    totals = evidence.totals
    if evidence.suppressed:
        if len(totals.rows) < 2 or np.isnan(totals.shares).all():
            return "Too few counts are reported to learn from. Add bags, or merge them into larger ones."
        return None
    if not evidence.has_shares.any():
        return "No bag with rows has known proportions. Check the proportions and their bag keys."
    if np.count_nonzero(evidence.present) < 2:
        absent = quote_some(np.array(totals.classes, object)[~evidence.present])
        return (
            f"No bag with rows has any share of class {absent}, so nothing can be learned about it. "
            "Add a bag that holds it."
        )
    if confused := _confused_classes(evidence):
        return _describe_confusion(confused, int(evidence.has_shares.sum()), int(evidence.present.sum()))
    if not evidence.in_target @ totals.rows > 0:
        return "No bag of the target has both rows and known shares. Name other bags."
    return None


def without_bags(evidence: Evidence, wrong: np.ndarray) -> Evidence:
    """With the `wrong` bags set aside too, unless the others could not do without them."""
    if not wrong.any():
        return evidence
    rest = replace(evidence, set_aside=wrong | ~evidence.trusted)
    is_enough = why_unlearnable(rest) is None and np.array_equal(rest.present, evidence.present)
    return rest if is_enough else evidence


def _confused_classes(evidence: Evidence) -> list[str]:
    """The classes that the shares cannot tell apart. Relations between classes fill such gaps, if any two differ."""
    weighted = evidence.shares[:, evidence.present] * np.sqrt(evidence.totals.rows)[:, None]
    weighted = ratio(weighted, np.linalg.norm(weighted, axis=0))
    contrasts, directions = np.linalg.eigh(weighted.T @ weighted)
    is_open = contrasts < _LEAST_CONTRAST
    if not is_open.any() or (evidence.related is not None and np.count_nonzero(~is_open) > 1):
        return []
    classes = np.array(evidence.totals.classes, object)[evidence.present]
    return list(classes[np.abs(directions[:, is_open]).max(axis=1) > _LEAST_PART])


def _describe_confusion(confused: list[str], bags: int, classes: int) -> str:
    if bags >= classes:
        return (
            f"The bags' shares cannot tell the classes {quote_some(confused)} apart: they keep the same relation in "
            "every bag. Add a bag in which they differ, or merge those classes."
        )
    remedy = ", merge classes, or say how the classes are related with --taxonomy" if bags > 1 else ""
    return (
        f"{bags} bag{'s' * (bags > 1)} cannot tell {classes} classes apart ({quote_some(confused)}). "
        f"Add bags with other shares{remedy}."
    )
