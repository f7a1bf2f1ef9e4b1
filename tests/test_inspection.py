import pytest

from plmlab.data import Choice, Labelled, Splits
from plmlab.inspection.measures import guessing, length, options, overlap

TRAIN = [
    Choice("Which is wet?", ("Sand", "Water"), 1),
    Choice("which is wet", ("water", "sand"), 0),
    Choice("Which is hot?", ("Ice", "Fire"), 1),
]
TEST = [
    Choice("Which is hot?", ("Fire", "Ice"), 1),
    Choice("Which is wet?", ("Rain", "Dust", "Gravel", "Ash"), 0),
]


def test_the_measures_by_hand():
    splits = Splits(train=TRAIN, test=TEST)
    assert guessing(splits) == {"chance": (1 / 2 + 1 / 4) / 2, "commonest": 1 / 2, "longest": 0}
    assert overlap(splits) == {
        "repeats in train": 1,
        "repeats in test": 0,
        "conflicts": 1,
        "test rows": 2,
        "input in train": 1,
        "first text in train": 2,
    }
    assert options(splits)["options (rows)"] == "2 (4), 4 (1)"
    assert options(splits)["answer shared (%)"] == pytest.approx(200 / 3)


@pytest.mark.parametrize(
    ("row", "words"),
    [(TEST[1], 4), (Labelled("火车出发", "It left.", "a"), 6), (Labelled("किताब अच्छी है", None, "a"), 3)],
)
def test_words_are_counted_in_any_script(row, words):
    assert length(row) == words
