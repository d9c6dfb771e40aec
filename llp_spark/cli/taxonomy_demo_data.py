"""The taxonomy demo's product titles, which are drawn at random from a few words for each node."""

import numpy as np
import pyarrow as pa

_WORDS = {
    "Pets": "pet paws furry",
    "Pets > Dogs": "dog puppy terrier",
    "Pets > Dogs > Food": "kibble biscuits chicken",
    "Pets > Dogs > Leads": "lead harness nylon",
    "Pets > Dogs > Toys": "squeaky rope ball",
    "Pets > Cats": "cat kitten tabby",
    "Pets > Cats > Food": "tuna pouches chicken",
    "Pets > Cats > Litter": "litter clumping tray",
    "Pets > Cats > Toys": "mouse feather ball",
    "Home": "home household indoor",
    "Home > Kitchen": "kitchen cook chef",
    "Home > Kitchen > Knives": "knife blade steel",
    "Home > Kitchen > Pans": "pan skillet steel",
    "Home > Kitchen > Baking": "cake whisk tray",
    "Home > Bedroom": "bed sleep night",
    "Home > Bedroom > Pillows": "pillow foam feather",
    "Home > Bedroom > Sheets": "sheet fitted cotton",
    "Home > Bedroom > Lamps": "lamp shade dimmable",
    "Sport": "sport outdoor active",
    "Sport > Cycling": "bike cycling road",
    "Sport > Cycling > Helmets": "helmet visor foam",
    "Sport > Cycling > Lights": "rear flashing lamp",
    "Sport > Cycling > Tyres": "tyre tube puncture",
    "Sport > Camping": "camping trail hiking",
    "Sport > Camping > Tents": "tent dome nylon",
    "Sport > Camping > Stoves": "stove gas burner",
    "Sport > Camping > Packs": "rucksack litre straps",
}
_FILLERS = "deluxe classic large small"
_NAMED_AT_LEVEL = (0.5, 0.6, 0.6)  # the chance that a title has a word of its label's node, from the top down
_FIRST_OVER_LAST = 1.6  # how many times as common the first leaf is as the last

EXAMPLES = pa.table({"title": ["Puppy kibble", "Steel skillet", "Classic kitchen", "Large bike", "Deluxe"]})


def catalogue(rows: int, seed: int) -> pa.Table:
    """The columns `title` and `label`. A title names each node on its label's path only some of the time."""
    rng = np.random.default_rng(seed)
    leaves = [path for path in _WORDS if path.count(" > ") == 2]
    shares = np.linspace(_FIRST_OVER_LAST, 1, len(leaves))
    labels = rng.choice(leaves, rows, p=shares / shares.sum()).tolist()
    titles = []
    for label in labels:
        nodes = [node for node in _WORDS if label.startswith(node)]
        named = [_WORDS[node] for node, chance in zip(nodes, _NAMED_AT_LEVEL, strict=True) if rng.random() < chance]
        words = [rng.choice(choices.split()) for choices in (*named, _FILLERS)]
        titles.append(" ".join(rng.permutation(words)).capitalize())
    return pa.table({"title": titles, "label": labels})
