"""Users' small files, read whole on the driver. Nothing here imports Spark; `cluster` says what is asked of it.

Any table becomes a `Sheet`: a header, and columns of cells under it. Start at `sheet.read_sheet`.

    files      a file's kind, bytes and text
    headers    the separator of delimited text, and which rows are the header
    parsers    delimited text, workbooks and JSON records, cut into columns. A new file format goes here,
               with a case in `sheet._read_file`
    cells      small tools for columns of cells
    numbers    a column's cells as numbers
    dates      a column's cells as dates and times
    keys       a column's cells as the keys of bags
    layout     the options with which a user describes a table of totals, and how messages spell an option

`totals/` makes the bags' totals of a sheet, and `taxonomies/` makes a tree. Each says where a new form goes.
"""
