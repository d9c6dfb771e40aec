"""The public data sets that the benchmarks use, as pandas frames with a text column `label`."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_svmlight_file

FOLDER = Path(os.environ.get("LLP_SPARK_DATA", Path(__file__).resolve().parents[3] / "shared" / "data"))

KEEL = {
    "ionosphere": "ionosphere/ionosphere.dat",
    "pima": "pima/pima.dat",
    "australian": "australian/australian.dat",
    "breastcancer": "breastcancer/wisconsin.dat",
    "wdbc": "wdbc/wdbc.dat",
}
ADULT_TRAINING_ROWS = 32_561  # of the published split, which come first
ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation", "relationship"),
    *("race", "sex", "capital_gain", "capital_loss", "hours_per_week", "native_country", "label"),
]


def load(name):
    if name in KEEL:
        frame = pd.read_csv(FOLDER / KEEL[name], comment="@", header=None, skipinitialspace=True)
        return _labelled(frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1])
    if name == "adult":
        options = {"names": ADULT_COLUMNS, "skipinitialspace": True, "na_values": "?", "comment": "|"}
        frame = pd.concat([pd.read_csv(FOLDER / f"adult/adult.{part}.gz", **options) for part in ("data", "test")])
        return frame.assign(label=frame["label"].str.rstrip(".")).reset_index(drop=True)
    if name == "dna":
        with gzip.open(FOLDER / "dna/dna.scale.gz") as file:
            features, labels = load_svmlight_file(file, n_features=180)
        return _labelled(features.toarray(), labels.astype(int))
    if name == "digits":
        return _labelled(*load_digits(return_X_y=True))
    if name == "sms":
        lines = (FOLDER / "sms-spam/SMSSpamCollection").read_text(encoding="utf-8").splitlines()
        return pd.DataFrame([line.split("\t", 1) for line in lines], columns=["label", "message"])
    raise ValueError(f"No data set is called {name}")


def _labelled(features, labels):
    frame = pd.DataFrame(features, columns=[f"f{position}" for position in range(features.shape[1])])
    return frame.assign(label=np.asarray(labels).astype(str))
