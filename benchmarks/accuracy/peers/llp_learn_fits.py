"""llp-learn's side of `benchmarks.accuracy.peers.llp_learn`, run by its own interpreter.

Arguments: the cache, then the splits' files.

Each fit leaves one file: its grades (setting → test error in points, processor seconds) and whether the cap cut it.
"""

import contextlib
import io
import json
import random
import signal
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from llp_learn.alter import alterSVM, alterSVMRBF
from llp_learn.dllp import DLLP
from llp_learn.em import EM
from llp_learn.llpfc import LLPFC
from llp_learn.llpvat import LLPVAT
from llp_learn.mixbag import MixBag
from llp_learn.util import compute_proportions
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC

CAP_SECONDS = 5  # past it, a fit has no model
# Past its cap, a network finishes its epoch and is graded as it stands. The most accurate one gets the most time.
NETWORK_CAP_SECONDS = {DLLP: 1, LLPFC: 1, MixBag: 1, LLPVAT: 4}
GRADED_EPOCHS = (2, 4, 8, 16, 32, 64)
MOST_KERNEL_ROWS = 1_000

NETWORK = {"model_type": "simple-mlp", "n_epochs": GRADED_EPOCHS[-1], "n_jobs": 0}
RATES = {"lr": [0.001, 0.01]}
MERGED = {"lr": [0.003], "noisy_prior_choice": ["merge"]}  # LLPFC divides by zero if a group of bags lacks a class
NETWORKS = {
    "DLLP": (partial(DLLP, **NETWORK), RATES),
    "LLP-VAT": (partial(LLPVAT, xi=1e-6, eps=1.0, ip=1, **NETWORK), RATES),
    "MixBag": (partial(MixBag, consistency="none", choice="uniform", confidence_interval=0.005, **NETWORK), RATES),
    "LLPFC": (partial(LLPFC, noisy_prior_choice="uniform", num_epoch_regroup=4, **NETWORK), [RATES, MERGED]),
}


def em(model, C, **settings):
    return EM(model(C=C), **settings)


STARTS = {"init_y": ["random", "majority"]}
TWO_CLASSES = {
    "EM, logistic": (partial(em, LogisticRegression), {"C": [0.01, 0.1, 1], **STARTS}),
    "alter-SVM, linear": (partial(alterSVM, C_p=1000, num_exec=2), {"C": [0.01, 0.1]}),
}
KERNELS = {
    "EM, RBF": (partial(em, SVC), {"C": [0.1, 1, 10], **STARTS}),
    "alter-SVM, RBF": (partial(alterSVMRBF, C_p=1000, num_exec=1), {"C": [1]}),
}


def methods_for(split):
    if split["labels"].max() > 1:
        return NETWORKS
    return NETWORKS | TWO_CLASSES | (KERNELS if len(split["labels"]) <= MOST_KERNEL_ROWS else {})


def train(model, split):
    """Fits the model, and says how that ended."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            model.fit(split["training"], split["bags"], compute_proportions(split["bags"], split["labels"]))
    except TimeoutError:
        return {"cut": True}
    except (ValueError, np.linalg.LinAlgError) as failure:
        return {"cut": False, "failure": repr(failure)}
    return {"cut": False}


def error(model, split):
    predicted = np.maximum(model.predict(split["test"]), 0)  # the two-class methods say −1 for class 0
    return 100 * np.mean(predicted != split["test_labels"])


class EpochGrader:
    """Stands in for standard output: the line printed after each epoch is the only hook that the networks offer."""

    def __init__(self, model, split):
        self.model, self.split = model, split
        self.grades, self.epochs, self.seconds, self.resumed = {}, 0, 0.0, time.process_time()

    def write(self, line):
        if not line.startswith("[Epoch"):
            return
        self.epochs += 1
        self.seconds += time.process_time() - self.resumed
        cut = self.seconds > NETWORK_CAP_SECONDS[type(self.model)] and self.epochs < GRADED_EPOCHS[-1]
        if cut or self.epochs in GRADED_EPOCHS:
            grade = error(self.model, self.split), self.seconds
            self.grades |= {f"epochs={epochs}": grade for epochs in GRADED_EPOCHS if epochs >= self.epochs}
            self.model.model.train()  # predicting turned dropout off
        if cut:
            raise TimeoutError
        self.resumed = time.process_time()

    def flush(self):
        pass


def fit_network(model, split):
    grader = EpochGrader(model, split)
    with contextlib.redirect_stdout(grader):
        outcome = train(model, split)
    return {"grades": grader.grades, "epochs": grader.epochs, **outcome}


def time_out(*_):
    raise TimeoutError


def fit_whole(model, split):
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, CAP_SECONDS)
    outcome = train(model, split)
    signal.setitimer(signal.ITIMER_PROF, 0)
    seconds = time.process_time() - start
    finished = not outcome["cut"] and "failure" not in outcome
    return {"grades": {"": (error(model, split), seconds)} if finished else {}, **outcome}


def main(cache, *files):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, time_out)
    for file in map(Path, files):
        split = dict(np.load(file))
        seed = int(split["seed"])
        for method, (make, grid) in methods_for(split).items():
            for settings in ParameterGrid(grid):
                setting = " ".join(f"{name}={value}" for name, value in settings.items())
                path = Path(cache) / f"{file.stem} {method} {setting}.json"
                if not path.exists():
                    random.seed(seed)  # LLPFC groups its bags with the global generator
                    fit = fit_network if method in NETWORKS else fit_whole
                    result = fit(make(random_state=seed, **settings), split)
                    path.write_text(json.dumps({"method": method, "setting": setting, **result}))


if __name__ == "__main__":
    main(*sys.argv[1:])
