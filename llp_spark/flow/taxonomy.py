"""A fit to rows that are labelled in a taxonomy: from the taxonomy's source, the rows and the options, to the model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from llp_spark.data.dataset import Dataset
from llp_spark.data.reducing import Reduce
from llp_spark.errors import InputError, quote_some
from llp_spark.features.encoders.descriptions import describe_columns
from llp_spark.features.raw.columns import Feature
from llp_spark.flow.options import TaxonomyOptions
from llp_spark.readers.cluster import Cluster
from llp_spark.readers.taxonomies.label_map import read_label_map
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.read import read_tree
from llp_spark.taxonomy.hierarchy import AnyHierarchy, Hierarchy
from llp_spark.taxonomy.learner.fit import TaxonomySettings, learn
from llp_spark.taxonomy.learner.summary import FittedTaxonomy
from llp_spark.taxonomy.paths import MAX_LEVELS, SEPARATOR, SEPARATOR_IN_NAME, paths_of, split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

ClusterFor = Callable[[Any], Cluster | None]  # from a source, what can read it besides this machine


def no_cluster(source: Any) -> None:
    return None


def read_taxonomy(
    kind: type[AnyHierarchy],
    source: Any,
    layout: TaxonomyLayout,
    label_map: Any = None,
    cluster_for: ClusterFor = no_cluster,
) -> AnyHierarchy:
    """The taxonomy in a file, a table, a dict or a list of paths. None is one that takes its nodes from the labels.

    kind: the class to make. A `source` of that class is taken as it is.
    """
    taxonomy = source if isinstance(source, kind) else kind(separator=layout.separator)
    if isinstance(source, list | tuple):
        taxonomy = replace(taxonomy, tree=tree_of_listed_paths(source, layout.separator))
    elif source is not None and source is not taxonomy:
        taxonomy = replace(taxonomy, tree=read_tree(cluster_for(source), source, layout))
    if label_map is None:
        return taxonomy
    return taxonomy.with_renames(read_label_map(cluster_for(label_map), label_map, layout.encoding))


def tree_of_listed_paths(paths: Iterable[str | Sequence[str]], separator: str) -> Tree:
    """From paths such as "A > B", or lists of names such as ["A", "B"]."""
    lists = [split_path(path, separator) if isinstance(path, str) else list(map(str, path)) for path in paths]
    if not lists or not all(lists):
        raise InputError('A taxonomy needs at least one path, such as "A > B", and no empty one.')
    return tree_of_paths(lists, separator)


def fit_taxonomy(
    reduce: Reduce, features: Sequence[Feature], taxonomy: Hierarchy, options: TaxonomyOptions, labels_are_arrays: bool
) -> FittedTaxonomy:
    """`reduce` runs over the features, each row's label as `bag`, and any `weight` and ROW_GROUP."""
    data = Dataset(reduce, features, options.sample_rows, options.seed, "label")
    labels = data.bags.keys.to_pylist()
    what = f'Column "{"+".join(options.label_col)}"'
    if labels_are_arrays:
        check_arrays_are_paths(taxonomy, labels, data.bags.rows, what)
    taxonomy, leaves = taxonomy.locate(labels, data.bags.rows, what)

    settings = TaxonomySettings(
        method=options.method,
        kernel=options.kernel,
        kernel_features=options.kernel_features,
        bandwidth=options.bandwidth,
        penalty=options.reg_param,
        threshold=options.threshold,
    )
    fitted = learn(data, taxonomy.tree, leaves, settings)

    tree = _spelt_like(taxonomy.renamed(labels), fitted.classifier.tree, taxonomy.separator)
    classifier = replace(fitted.classifier, tree=tree)
    summary = replace(fitted.summary, columns=describe_columns(classifier.feature_map.encoder))
    return replace(fitted, classifier=classifier, summary=summary)


def _spelt_like(labels: Sequence[str | None], tree: Tree, separator: str) -> Tree:
    """Where a taxonomy has ids but the labels are paths, answers are paths too."""
    labels_are_ids = (tree.positions(str(label).strip() for label in labels) >= 0).any()
    if labels_are_ids or tree.depths.max() > MAX_LEVELS:
        return tree
    return replace(tree, nodes=tuple(paths_of(tree, separator)))


def check_arrays_are_paths(taxonomy: Hierarchy, texts: Sequence[str | None], rows: np.ndarray, what: str) -> None:
    """Refuse arrays that list several labels. A taxonomy that lists its nodes needs no check: it lacks such paths."""
    if (taxonomy.has_nodes and taxonomy.complete) or not texts:
        return
    arrays = [split_path(text or "", taxonomy.separator) for text in texts]
    known = (split_path(node, taxonomy.separator) for node in taxonomy.tree.nodes)
    tops = {names[0] for names in (*arrays, *known)}
    # Tags turn up in any place, while a real tree seldom repeats the name of one top node below another.
    repeats_top = [any(name in tops and name != names[0] for name in names[1:]) for names in arrays]
    holds_path = [SEPARATOR_IN_NAME in names[0] for names in arrays]
    suspect = np.logical_or(repeats_top, holds_path)
    has_several = np.logical_or([len(names) > 1 for names in arrays], holds_path)
    if rows[suspect].sum() > rows[has_several].sum() / 2:
        commonest = arrays[np.argmax(rows * suspect)]
        example = [name.replace(SEPARATOR_IN_NAME, SEPARATOR) for name in commonest]
        raise InputError(
            f"{what} seems to list whole labels, as in [{quote_some(example)}], but an array is read as the levels of "
            "one path. Give each label a row of its own, with explode. If these are levels, list the nodes with "
            "--taxonomy, or give a column for each level."
        )
