"""Party by race from precincts' margins alone, where the truth is known: `python -m benchmarks.accuracy.ecological`.

The data are `senc` of the R package eiPack (Lau, Moore and Kellermann): 366,290 voters in North Carolina.
"""

import numpy as np
import pandas as pd

from benchmarks.accuracy import shares as estimated
from benchmarks.accuracy import totals_only
from benchmarks.data import public_sets

RACES = {"black": "bl", "natam": "natam", "white": "wh"}
PARTIES = ("dem", "non", "rep")


def voters(precincts):
    """A row for each voter. `label` is seen only as totals per precinct."""
    cells = pd.concat(
        pd.DataFrame({"precinct": range(len(precincts)), "race": race, "label": party}).assign(
            voters=precincts[prefix + party].to_numpy()
        )
        for race, prefix in RACES.items()
        for party in PARTIES
    ).reset_index(drop=True)
    return cells.loc[cells.index.repeat(cells.pop("voters"))]


def compare(folder=public_sets.FOLDER):
    precincts = pd.read_csv(folder / "senc/senc.tab.gz", sep=" ")
    rows = voters(precincts)
    features = rows[["race", "label"]]
    model = totals_only.fit(features, rows["precinct"])
    shares = estimated.subgroup_shares(model, features, rows["race"], rows["precinct"])
    races, parties = (precincts[list(names)].div(precincts["total"], axis=0) for names in (RACES, PARTIES))
    columns = {
        "truth": pd.crosstab(rows["race"].to_numpy(), rows["label"].to_numpy(), normalize="index").to_numpy(),
        "llp-spark": shares.proportion,
        "lower": shares.lower,
        "upper": shares.upper,
        "regression": np.linalg.lstsq(races, parties)[0],
    }
    index = pd.MultiIndex.from_product([RACES, PARTIES])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


if __name__ == "__main__":
    table = compare()
    print(table.round(3).to_string())
    errors = table[["llp-spark", "regression"]].sub(table["truth"], axis=0).abs().mean()
    print("Mean absolute error:", errors.round(3).to_dict())
