"""What a fit chose, and how far it can be trusted. It holds no row of the data."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from llp_spark.errors import quote_some
from llp_spark.proportions.trust.assumption import AssumptionTest
from llp_spark.solver.describing import column_lines, fit_line, under_headings


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    estimate: float
    lower: float
    upper: float

    def __str__(self) -> str:
        return f"{self.estimate:.3f} ({self.lower:.3f} to {self.upper:.3f})"


@dataclass(frozen=True)
class BagFit:
    """A bag's reported shares, beside those predicted while it was held out. `surprise` is in standard errors."""

    bag: str
    rows: float
    reported: tuple[float, ...]
    predicted: tuple[float, ...]
    surprise: float


@dataclass(frozen=True)
class Importance:
    """A feature column, and how much of the predictions' movement is due to it; the shares add up to one."""

    feature: str
    share: float


@dataclass(frozen=True)
class Trust:
    """Checks that need no labels. A figure is None where the bags cannot support it.

    verdict: "confident", "cautious" or "uninformative", with its `reasons`.
    share_error: the mean absolute error of held-out bags' predicted shares; `guess_error` is the overall share's.
    error_bound: Theorem 5's bound on the error of the mean operator, with probability 0.95.
    sensitivity: the most that the mean operator moves if each share is wrong by 0.01 (eq. 13, 14), over its length.
    held_out_bags: up to 300 bags, drawn evenly from those that may be named.
    spread_kept: the share of the likelihood's spread within bags that the model keeps.
    misfit: held-out bags' squared misses, over the variance that the likelihood claims for them.
    set_aside: how many bags' totals look wrong, and so were not used. `set_aside_bags` names up to 300 of them.
    """

    verdict: str
    reasons: tuple[str, ...]
    assumption: AssumptionTest
    condition_number: float | None = None
    share_error: float | None = None
    guess_error: float | None = None
    log_loss: Interval | None = None
    accuracy: Interval | None = None
    auc: Interval | None = None
    error_bound: float | None = None
    sensitivity: float | None = None
    worst_bags: tuple[BagFit, ...] = ()
    held_out_bags: tuple[BagFit, ...] = ()
    spread_kept: float | None = None
    misfit: float | None = None
    set_aside: int = 0
    set_aside_bags: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProportionsSummary:
    """target_shares: in the order of `classes`. unused_bags: those with proportions but no rows.

    reason: why `method` was used. penalty: λ. objective: the value that the fit minimised, per row.
    settings: the estimator's params, as JSON. source: where a command read the data, with its filter and version.
    columns: each feature, and what it was read as.
    """

    classes: tuple[str, ...]
    target_shares: tuple[float, ...]
    rows: int
    bags: int
    unused_bags: int
    method: str
    reason: str
    kernel: str
    bandwidth: float | None
    penalty: float
    objective: float
    passes: int
    converged: bool
    trust: Trust
    importance: tuple[Importance, ...] = ()
    notes: tuple[str, ...] = ()
    settings: str = "{}"
    source: str | None = None
    source_filter: str | None = None
    source_version: int | None = None
    columns: tuple[tuple[str, str], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self))) | {
            "settings": json.loads(self.settings),
            "columns": dict(self.columns),
        }

    def __str__(self) -> str:
        shares = [f"{name} {share:.1%}" for name, share in zip(self.classes, self.target_shares, strict=True)]
        unused = f" ({self.unused_bags:,} more have proportions but no rows)" if self.unused_bags else ""
        lines = [
            ("Data", f"{self.rows:,} rows in {self.bags:,} bags{unused}"),
            *column_lines(self.columns),
            ("Classes", ", ".join(shares[:8]) + (f" and {len(shares) - 8} more" if len(shares) > 8 else "")),
            ("Method", f"{self.method}. {self.reason}"),
            ("Fit", fit_line(self)),
            *_trust_lines(self.trust),
            *(("Note", note) for note in self.notes),
            ("Verdict", " ".join([f"{self.trust.verdict}.", *self.trust.reasons])),
        ]
        return under_headings(lines)

    __repr__ = __str__


def _trust_lines(trust: Trust) -> list[tuple[str, str]]:
    lines = []
    if trust.share_error is not None and trust.guess_error is not None:
        errors = f"{100 * trust.share_error:.2f} points; guessing the overall share, by {100 * trust.guess_error:.2f}"
        lines.append(("Held out", f"bags' shares are missed by {errors}"))
    estimates = {"accuracy": trust.accuracy, "AUC": trust.auc, "log-loss": trust.log_loss}
    if any(estimates.values()):
        lines.append(("Estimated", ", ".join(f"{name} {value}" for name, value in estimates.items() if value)))
    if trust.spread_kept is not None and trust.spread_kept < 1:
        kept = f"the model keeps {trust.spread_kept:.0%} of the fitted differences between the rows of a bag"
        lines.append(("Shrunk", f"{kept}, since the totals do not bear out all of them"))
    if trust.set_aside:
        named = quote_some(trust.set_aside_bags, trust.set_aside, limit=20)
        counted = f"{trust.set_aside:,} of the bags"
        lines.append(("Set aside", f"the totals of {named if trust.set_aside_bags else counted}"))
    outcome = {True: "holds", False: "fails", None: "cannot be confirmed"}[trust.assumption.holds]
    lines.append(("Assumption", f"that a class looks the same in every bag {outcome}: {trust.assumption.finding}"))
    figures = {
        "condition number": trust.condition_number,
        "error bound": trust.error_bound,
        "sensitivity to wrong shares": trust.sensitivity,
    }
    if any(figures.values()):
        lines.append(("Mixing", ", ".join(f"{name} {value:.3g}" for name, value in figures.items() if value)))
    if trust.worst_bags:
        worst = ", ".join(f'"{bag.bag}" ({bag.surprise:.1f})' for bag in trust.worst_bags[:3])
        lines.append(("Worst bags", f"{worst}, in standard errors"))
    return lines
