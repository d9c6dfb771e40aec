"""The steps that work on the rows of a sheet, before they are tabulated. They import nothing from `values`.

    matching     the rows that are bags of the data, with `lookalikes` for keys that are nearly the same
    repeats      refuses rows that the user has not asked to add up
    adding_up    adds up rows or columns that are parts of one count
    contests     refuses a long table that holds several questions
    bag_totals   each bag's total, from a column that repeats it
    filters      the SQL filters that refusals offer

A slot is what one row fills: a bag in a wide table, and a bag's class in a long one. `slots`, `bags` and `groups`
hold a number for each row of a sheet, the same for rows that belong together.
"""
