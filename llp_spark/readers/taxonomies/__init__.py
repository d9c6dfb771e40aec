"""Taxonomies as they are published. Each form offers its readings of a source, and one rule picks a tree or asks.

    read           which forms are tried on which source. Start here
    forms/         one file for each form
    readings       a reading, and `choose`, which takes the one tree that is sure or lists the options
    layout         the user's options, and the column names that we know
    lines          the lines of a text file, and whether they start with a title or a header
    grid           columns of text whose names, if they have any, say nothing
    json_records   the objects in a JSON document that stand for nodes
    label_map      the table of old and new nodes
    weights        the table of weights, out and back in

A new form is a function in `forms/` that returns its readings through `readings.attempt`, an entry in `forms.FORMS`,
and a line in `read._grid_readings`. A format that is known by its file's name goes in `forms.fixed` and
`read._tree_of_text`.
"""
