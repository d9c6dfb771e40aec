"""The README's picture: handwritten digits, learned from nothing but each bag's counts.

python -m benchmarks.accuracy.picture docs/images/result.png
"""

import sys
from textwrap import fill

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import FancyBboxPatch

from benchmarks.accuracy import totals_only
from benchmarks.data import public_sets

BAG_SIZE = 8
WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight")
TRAINING_ROWS = 1400
INK, QUIET, RIGHT, WRONG = "#1c2430", "#596475", "#2b6cb0", "#c2410c"


def draw_digit(axes, row, x, y):
    pixels = row.drop("label").to_numpy(float).reshape(8, 8)
    axes.imshow(pixels, cmap="Greys", vmin=0, vmax=16, extent=(x, x + 0.84, y + 0.84, y), interpolation="nearest")


def main(path):
    digits = public_sets.load("digits").sample(frac=1, random_state=0, ignore_index=True)
    training, unseen = digits[:TRAINING_ROWS], digits[TRAINING_ROWS:]
    bags = np.arange(TRAINING_ROWS) // BAG_SIZE
    model = totals_only.fit(training, bags)
    answers = model.predict(unseen)
    accuracy = (answers == unseen["label"]).mean()

    figure = plt.figure(figsize=(10, 2.9), dpi=140)
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    heading, remark = {"size": 13, "weight": "bold", "color": INK}, {"size": 10.5, "color": QUIET}
    axes.text(0.4, 0.8, "Given: only each bag's counts", **heading)
    axes.text(0.4, 1.45, f"{bags[-1] + 1} bags of {BAG_SIZE} handwritten digits; no image has a label", **remark)
    for bag in range(3):
        top, rows = 2.15 + 1.6 * bag, training[bags == bag]
        axes.add_patch(FancyBboxPatch((0.6, top), 7.85, 0.95, "round,pad=0.15", fill=False, edgecolor="#aab3c0"))
        for place, (_, row) in enumerate(rows.iterrows()):
            draw_digit(axes, row, 0.62 + place, top + 0.05)
        counted = rows["label"].value_counts().sort_index().items()
        counts = ", ".join(f"{WORDS[count - 1]}\u00a0{label}{'s' * (count > 1)}" for label, count in counted)
        axes.text(8.85, top + 0.5, fill(counts, 24), va="center", size=9.5, color=INK)

    axes.annotate("", (14.7, 4.25), (13.6, 4.25), arrowprops={"arrowstyle": "-|>", "color": QUIET, "linewidth": 2})
    axes.text(15.2, 0.8, "Learned: a label for each image", **heading)
    axes.text(15.2, 1.45, f"{accuracy:.1%} right on {len(unseen)} new images", **remark)
    for place, (_, row) in enumerate(unseen[:24].iterrows()):
        x, y, answer = 15.2 + 1.07 * (place % 8), 1.95 + 1.6 * (place // 8), answers[place]
        draw_digit(axes, row, x, y)
        axes.text(
            x + 0.42, y + 1.3, answer, ha="center", weight="bold", color=RIGHT if answer == row["label"] else WRONG
        )
    axes.set(xlim=(0, 24.1), ylim=(7, 0))
    figure.savefig(path)
    print(f"{model.summary}\nAccuracy on {len(unseen)} new images: {accuracy:.1%}")


if __name__ == "__main__":
    main(sys.argv[1])
