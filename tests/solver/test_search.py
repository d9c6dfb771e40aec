import pytest

from llp_spark.solver.search import Leader, search

COSTS = {0: 5.0, 1: 4.0, 2: 4.5, 3: 3.0, 4: 9.0, 5: 1.0, 6: 0.0, -1: 6.0, -2: 0.0}


def walk(directions, **options):
    """The best value, and each step as its value and the one that it started from."""
    steps = []

    def attempt(value, before):
        steps.append((value, before))
        return value

    judge = Leader(0, lambda challenger, best: COSTS[challenger] < COSTS[best], **options)
    return search(0, directions, attempt, judge), steps


def test_a_walk_ends_at_the_first_miss_and_each_trial_starts_from_the_last():
    assert walk([range(1, 7)]) == (1, [(1, 0), (2, 1)])


@pytest.mark.parametrize(
    ("options", "best"),
    [({"patience": 2}, 6), ({"patience": 2, "is_hopeless": lambda trial, best: COSTS[trial] > COSTS[best] + 1}, 3)],
)
def test_patience_steps_over_a_miss_unless_it_is_hopeless(options, best):
    assert walk([range(1, 7)], **options)[0] == best


def test_another_direction_is_tried_only_if_the_first_brought_nothing():
    assert walk([(-1, -2), (1, 2)]) == (1, [(-1, 0), (1, 0), (2, 1)])
    assert walk([(1, 2), (-2,)]) == (1, [(1, 0), (2, 1)])
