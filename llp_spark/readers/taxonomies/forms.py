"""The values of --taxonomy-form. The command line imports this before it has loaded numpy."""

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
