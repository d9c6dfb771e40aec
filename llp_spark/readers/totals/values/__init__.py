"""The steps that work on a `Tabulation`, in the order in which they run.

doubts       refuses numbers that are likely the wrong ones
classes      which columns or labels are classes; `class_advice` words the refusal if nothing confirms them
units        counts, fractions or percentages
checks       refuses bags whose values are negative, do not add up, or have gaps
shares       each bag's shares, out of the `population` that its counts cover
"""
