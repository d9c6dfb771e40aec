"""The forms in which a taxonomy is written. Each file gives the readings of a source in its own forms.

    columns      edges, levels, outline and paths, in columns whose names say so
    pairs        parent-child and child-parent
    path_lists   paths and id-paths
    levels       levels with no header that says so
    outlines     outline
    codes        dotted-codes and prefix-codes
    nested       nested, and whatever else JSON may hold
    fixed        formats that can be read in only one way
    names        what several forms share: from bare names to a tree

The command line imports this file before it has loaded numpy, so it imports nothing.
"""

# The values of --taxonomy-form.
FORMS = {
    "edges": "a column of nodes and a column of their parents",
    "parent-child": "each row is a parent and then its child",
    "child-parent": "each row is a child and then its parent",
    "paths": "each row is a whole path",
    "id-paths": "each row is an id and then a path",
    "levels": "a column for each level",
    "outline": "a row belongs under the last row above it that starts further left",
    "dotted-codes": "a code less its last dotted part is its parent",
    "prefix-codes": "a code's parent is the longest listed code that it starts with",
    "nested": "a node holds its children",
}
