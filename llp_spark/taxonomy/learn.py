"""From labelled rows to a classifier.

1. Count each class's sparse features, which settles the parameters that the model needs.
2. On the sample, choose the penalty and the kernel's width by held-out rows.
3. Minimise over all rows: on the driver if the sample holds them, else with one pass for each step.
4. Blend the experts with the weights that suit held-out rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from llp_spark.errors import InputError
from llp_spark.features.encoder import fit_encoder
from llp_spark.features.feature_map import FeatureMap, fit_feature_map
from llp_spark.solver.dataset import FOLDS, Block, Dataset
from llp_spark.solver.objective import Evaluation, Objective, Solution
from llp_spark.solver.reducing import add_up
from llp_spark.solver.settings import FitSettings
from llp_spark.taxonomy.classifier import Classifier
from llp_spark.taxonomy.costs import Costs
from llp_spark.taxonomy.forks import rank_leaves
from llp_spark.taxonomy.learn_costs import CostSensitive
from llp_spark.taxonomy.learn_probabilistic import Counts, CountStack, Probabilistic
from llp_spark.taxonomy.learn_search import VARIANCES, Choice, Fold, Learner, blend_folds, search, solve
from llp_spark.taxonomy.learn_summary import Fitted, Summary, grade
from llp_spark.taxonomy.tree import Tree

METHODS = ("probabilistic", "cost-sensitive", "cost-sensitive-parent-child")
PROBABILISTIC, COST_SENSITIVE, PARENT_CHILD = METHODS
MAX_CLASSES = 20_000
MAX_FORKS = 100  # on the path of the average row
MAX_BRANCHES = 2000  # of those forks together
MIN_ROWS = 2 * FOLDS

_BANDWIDTHS = (1.0, 0.5, 0.25)
_SPARSE_SLACK = 5  # the last steps only tune rare features, which is not worth a pass each
_HELD_OUT_ROWS = 2500  # enough to settle the blend's six weights


@dataclass(frozen=True)
class Settings(FitSettings):
    method: str = PROBABILISTIC


@dataclass(frozen=True)
class _Classes:
    """leaves: the classes' positions in `tree`, by rank. edges: those of each fork. ranks: that of each bag.
    weights: each class's, by rank. scale: makes the mean row weigh one.
    """

    tree: Tree
    leaves: np.ndarray
    edges: list[np.ndarray]
    ranks: np.ndarray
    weights: np.ndarray
    scale: float

    @property
    def labelled(self) -> np.ndarray:
        return np.bincount(self.leaves, self.weights, len(self.tree))

    @property
    def costs(self) -> Costs:
        return Costs(self.tree, self.labelled)

    @property
    def by_rank(self) -> Callable[[Block], Block]:
        return partial(_by_rank, self.ranks, self.scale)


def learn(data: Dataset, tree: Tree, labels: np.ndarray, settings: Settings) -> Fitted:
    """`labels` holds the leaf of `tree` that each of the data's bags stands for."""
    classes = _find_classes(data, tree, labels)
    size, rows = len(classes.leaves), float(data.bags.rows.sum())
    # A fork keeps only the features of its own rows, so far fewer parameters than features × classes exist.
    outputs = max(size // 8, 16) if settings.method == PROBABILISTIC else len(classes.tree)
    encoder = fit_encoder(data.features, data.survey, data.sample_weights, outputs)
    has_width = bool(encoder.dense_width) and settings.kernel != "linear"
    variances = VARIANCES if settings.penalty is None else [1 / (2 * settings.penalty * rows)]

    counts, best = None, None
    for bandwidth in _BANDWIDTHS if has_width and settings.bandwidth is None else [settings.bandwidth or 1.0]:
        columns, kernel = data.piece.rows.columns, settings.kernel
        feature_map = fit_feature_map(
            encoder, columns, data.sample_weights, kernel, settings.kernel_features, bandwidth, data.seed
        )
        sample, held_out = _sample_with_folds(data, feature_map, classes)
        sample_counts = Counts.of(sample, size)
        counts = counts or (sample_counts if data.complete else _count_all(data, feature_map, classes))
        learner = _learner(settings.method, classes, counts, sample.design.dense_width)
        choice = search(learner, sample, sample_counts, held_out, variances)
        if best is not None and choice.blend.log_loss >= best[0].blend.log_loss:
            break
        best = choice, learner, feature_map, sample, bandwidth
    assert best is not None and counts is not None
    choice, learner, feature_map, sample, bandwidth = best

    if data.complete:
        solution = solve(learner.sums(sample), choice.variance, choice.points[0], learner.tolerance(counts))
    else:
        solution, choice = _solve_in_passes(data, feature_map, classes, learner, sample, counts, choice)

    def classifier(experts: list[np.ndarray]) -> Classifier:
        parameters = choice.blend.parameters(learner.layout, choice.folds[0].levels, experts)
        return Classifier(feature_map, classes.tree, classes.leaves, learner.layout, parameters)

    fitted = classifier([learner.fitted_expert(solution.parameters), *learner.counted_experts(counts)])
    pairs = zip(choice.folds, choice.points, strict=True)
    graded = ((classifier(fold.experts(point)), fold.held_out) for fold, point in pairs)
    grades, label_loss = grade(graded, data.piece.rows.columns, classes.costs)
    summary = Summary(
        rows=int(rows),
        classes=size,
        depth=int(classes.tree.depths.max()),
        method=settings.method,
        kernel=settings.kernel if encoder.dense_width else "linear",
        bandwidth=bandwidth if has_width else None,
        penalty=1 / (2 * choice.variance * rows),
        parameters=fitted.parameters.size,
        passes=data.passes,
        converged=solution.converged,
        held_out=grades,
    )
    return Fitted(fitted, summary, classes.labelled / classes.scale, label_loss)


def _find_classes(data: Dataset, tree: Tree, labels: np.ndarray) -> _Classes:
    used = tree.restricted_to(labels)
    leaves, edges = rank_leaves(used)
    if len(leaves) < 2:
        raise InputError(f'Every row has the label "{used.nodes[leaves[0]]}", and a classifier needs two or more.')
    if len(leaves) > MAX_CLASSES:
        raise InputError(
            f"The rows have {len(leaves):,} different labels, and the limit is {MAX_CLASSES:,}. Label them with nodes "
            "higher in the taxonomy, or fit one model for each top node with --where."
        )
    rank_of = np.empty(len(used), np.intp)
    rank_of[leaves] = np.arange(len(leaves))
    ranks = rank_of[used.positions(tree.nodes[at] for at in labels)]
    _check_work_per_row(edges, np.bincount(ranks, data.bags.rows))
    scale = float(data.bags.rows.sum() / data.bags.weights.sum())
    return _Classes(used, leaves, edges, ranks, np.bincount(ranks, data.bags.weights * scale), scale)


def _check_work_per_row(edges: list[np.ndarray], rows: np.ndarray) -> None:
    before = np.append(0, np.cumsum(rows)) / rows.sum()
    reached = np.array([before[cuts[-1]] - before[cuts[0]] for cuts in edges])
    forks, branches = reached.sum(), reached @ [len(cuts) - 1 for cuts in edges]
    if forks > MAX_FORKS or branches > MAX_BRANCHES:
        raise InputError(
            f"On the way to its label the average row meets {forks:,.0f} nodes with several children, and "
            f"{branches:,.0f} children in all; the limits are {MAX_FORKS} and {MAX_BRANCHES:,}. Shorten the taxonomy's "
            "long chains, or group the children of its widest nodes."
        )


def _by_rank(ranks: np.ndarray, scale: float, block: Block) -> Block:
    return Block(block.design, ranks[block.bags], block.weights * scale)


def _sample_with_folds(data: Dataset, feature_map: FeatureMap, classes: _Classes) -> tuple[Block, list[np.ndarray]]:
    """The sample, weighing as many rows as it holds, and the held-out weights of as few folds as will do."""
    sample = data.sample(feature_map)
    scale = classes.scale if data.complete else len(sample.bags) / sample.weights.sum()
    folds = [weights * scale for weights in sample.fold_weights.T if 0 < weights.sum() < sample.weights.sum()]
    if not folds or data.piece.copies[sample.weights > 0].sum() < MIN_ROWS:
        raise InputError(
            f"The data have too few rows to hold any out, which honest probabilities need. Give at least {MIN_ROWS} "
            "rows with a weight above zero."
        )
    wanted = -(-_HELD_OUT_ROWS * FOLDS // len(sample.bags)) if data.complete else 1
    return _by_rank(classes.ranks, scale, sample), folds[:wanted]


def _learner(method: str, classes: _Classes, counts: Counts, dense_width: int) -> Learner:
    if method == PROBABILISTIC:
        return Probabilistic.of(classes.edges, counts, dense_width)
    widths = dense_width, counts.features.shape[1]
    return CostSensitive.of(classes.costs, classes.leaves, *widths, parent_child=method == PARENT_CHILD)


def _count_all(data: Dataset, feature_map: FeatureMap, classes: _Classes) -> Counts:
    if not feature_map.encoder.sparse_width:
        return Counts.of_classes(classes.weights)
    step = partial(_count_block, classes.by_rank, len(classes.leaves))
    return add_up(reversed(data.run(feature_map, step, "counting the features").parts))


def _count_block(by_rank: Callable[[Block], Block], classes: int, block: Block) -> CountStack:
    return CountStack([Counts.of(by_rank(block), classes)])


def _sum_block(
    by_rank: Callable[[Block], Block], sums: Callable[[Block], Objective], point: np.ndarray, block: Block
) -> Evaluation:
    return sums(by_rank(block))(point)


def _solve_in_passes(
    data: Dataset,
    feature_map: FeatureMap,
    classes: _Classes,
    learner: Learner,
    sample: Block,
    counts: Counts,
    on_sample: Choice,
) -> tuple[Solution, Choice]:
    """More rows shift the blend, so it is fitted anew, on a few sample rows whose sums are taken out of each pass."""
    candidates = np.flatnonzero(on_sample.folds[0].held_out.weights)
    wanted = int(min(2 * _HELD_OUT_ROWS, max(data.bags.rows.sum() / 25, MIN_ROWS)))
    chosen = np.zeros(len(sample.bags), bool)
    chosen[np.random.default_rng(data.seed).permutation(candidates)[:wanted]] = True
    one_copy_each = replace(sample, weights=chosen * data.piece.rows.weights * classes.scale)
    held_out_sums = learner.sums(one_copy_each)

    def training_sums(point: np.ndarray) -> Evaluation:
        found = data.run(feature_map, partial(_sum_block, classes.by_rank, learner.sums, point), "refining the fit")
        out = held_out_sums(point)
        return found + Evaluation(-out.value, -out.gradient, -out.diagonal, -out.weight)

    tolerance = learner.tolerance(counts) * (1 if sample.design.dense_width else _SPARSE_SLACK)
    solution = solve(training_sums, on_sample.variance, on_sample.points[0], tolerance)
    training = counts - Counts.of(one_copy_each, len(classes.leaves))
    fold = Fold(learner, replace(sample, weights=chosen * sample.weights), training, on_sample.folds[0].levels)
    return solution, blend_folds(on_sample.variance, [fold], [solution.parameters])
