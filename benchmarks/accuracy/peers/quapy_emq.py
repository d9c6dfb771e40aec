"""QuaPy's EMQ, in an environment of its own. Each line in names a trial's file, and each line out is its shares."""

import json
import sys

import numpy as np
from quapy.method.aggregative import EMQ
from sklearn.linear_model import LogisticRegression

for line in sys.stdin:
    trial = np.load(line.strip())
    quantifier = EMQ(LogisticRegression(max_iter=1000))
    quantifier.fit(trial["training"], trial["labels"])
    print(json.dumps(quantifier.predict(trial["batch"]).tolist()), flush=True)
