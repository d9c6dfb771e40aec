"""QuaPy's EMQ, in an environment of its own. Each line in is a trial as JSON, and each line out its shares."""

import json
import sys

import numpy as np
from quapy.method.aggregative import EMQ
from sklearn.linear_model import LogisticRegression

for line in sys.stdin:
    training, labels, batch = map(np.array, json.loads(line))
    quantifier = EMQ(LogisticRegression(max_iter=1000))
    quantifier.fit(training, labels)
    print(json.dumps(quantifier.predict(batch).tolist()), flush=True)
