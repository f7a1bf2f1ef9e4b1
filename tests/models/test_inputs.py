import pytest
from hypothesis import given
from hypothesis import strategies as st

from plmlab.data import Choice, Labelled
from plmlab.errors import InputError
from plmlab.models import tiny
from plmlab.models.inputs import Format, choice_texts, encode
from plmlab.models.truncation import shorten

TOKENIZER = tiny.tokenizer("tiny-bert")
LABELS = Format(kind="label", labels=("no", "yes"))
FILLER = "word " * 60


def read_back(row, kind="each_option", **settings):
    """What the model sees of a question, and whether it counts as cut."""
    form = Format(kind=kind, options=len(row.options), **settings)
    (item,) = encode(TOKENIZER, [row], form)
    assert all(len(sequence.ids) <= form.max_length for sequence in item.sequences)
    return [TOKENIZER.decode(sequence.ids) for sequence in item.sequences], item.cut


def test_both_input_formats():
    row = Choice("Which?", ("sun", "moon"), 1)
    assert read_back(row) == (["<s>Which? sun</s>", "<s>Which? moon</s>"], False)
    assert read_back(row, "all_option") == (["<s>Which?</s> (A) sun (B) moon</s>"], False)
    assert read_back(row, "all_option", separator=False) == (["<s>Which? (A) sun (B) moon</s>"], False)
    assert read_back(row, blind=True) == (["<s> sun</s>", "<s> moon</s>"], False)
    with pytest.raises(InputError, match="2 options"):
        choice_texts(row, Format(kind="all_option", options=1))


@pytest.mark.parametrize("kind", ["each_option", "all_option"])
def test_a_long_question_loses_its_start_and_no_option(kind):
    row = Choice(f"{FILLER}Which?", ("sun", "moon"), 0)
    texts, cut = read_back(row, kind, max_length=40)
    assert cut
    assert texts[-1].endswith(
        "Which? moon</s>" if kind == "each_option" else "Which?</s> (A) sun (B) moon</s>"
    )
    unseparated = {"kind": kind, "max_length": 40, "separator": False}
    assert read_back(row, **unseparated) == read_back(row, **unseparated, truncation="start")


def test_only_the_true_separator_is_a_special_token_and_it_counts_towards_the_length():
    form, row = Format(kind="all_option", options=2), Choice("Is </s> a tag?", ("yes", "no"), 0)
    ((ids, _),) = encode(TOKENIZER, [row], form)[0].sequences
    assert ids.count(TOKENIZER.sep_token_id) == 2
    assert [read_back(row, "all_option", max_length=len(ids) - n)[1] for n in (0, 1)] == [False, True]


@pytest.mark.parametrize("kind", ["each_option", "all_option"])
@pytest.mark.parametrize("pattern", [f"{{}} {FILLER}", f"{FILLER}{{}} {FILLER}", f"{FILLER}{{}}"])
def test_long_options_keep_the_question_and_what_tells_them_apart(kind, pattern):
    texts, cut = read_back(Choice("Which?", tuple(map(pattern.format, "123")), 0), kind, max_length=48)
    assert cut
    assert all(text.startswith("<s>Which?") for text in texts)
    assert [letter for letter in "".join(texts) if letter.isdigit()] == ["1", "2", "3"]


def test_an_option_that_fits_is_left_whole_beside_one_that_does_not():
    texts, cut = read_back(Choice("Which one is it?", ("sun", FILLER), 0), max_length=20)
    assert (texts[0], cut) == ("<s>Which one is it? sun</s>", True)


def test_shortening_by_hand():
    first, second = [*range(10, 30)], [*range(10, 20), 99, *range(21, 30)]
    assert shorten([1, 2, 3, 4, 5, 6, 7], [second], [first, second], 10) == (
        [3, 4, 5, 6, 7],
        [[19, 99, 21, 22, 23]],
    )
    with pytest.raises(InputError, match="too small"):
        shorten([1], [first, second], [first, second], 2)


@given(st.sets(st.integers(0, 59), min_size=2, max_size=6), st.integers(1, 40), st.integers(12, 50))
def test_options_that_differ_anywhere_stay_different(changed, asked, budget):
    options = [[int(position == place) for position in range(60)] for place in changed]
    short = [shorten([7] * asked, [option], options, budget) for option in options]
    assert len({tuple(kept) for _, (kept,) in short}) == len(options)
    for question, (kept,) in short:
        assert len(question) >= min(asked, budget // 2)
        assert len(question) + len(kept) == budget


def test_a_text_counts_as_cut_only_if_it_loses_a_token():
    rows = [Labelled("1234", None, None), Labelled("12345", None, None), Labelled("1" * 9, "22", None)]
    items = encode(TOKENIZER, rows, LABELS.replace(max_length=6))
    assert [item.cut for item in items] == [False, True, True]
    assert [item.sequences[0].ids for item in items] == [
        tuple(TOKENIZER(row.text, row.text_pair, truncation=True, max_length=6)["input_ids"]) for row in rows
    ]


def test_markup_in_a_text_stays_text():
    (item,) = encode(TOKENIZER, [Labelled("<pad> </s> <mask>", None, "yes")], LABELS)
    assert not set(item.sequences[0].ids[1:-1]) & set(TOKENIZER.all_special_ids)


def test_a_label_spelt_another_way_is_the_same_and_an_unknown_one_is_refused():
    rows = [Labelled("text", None, label) for label in ("Yes", "NO", "yes", None)]
    assert [item.label for item in encode(TOKENIZER, rows, LABELS)] == [1, 0, 1, -1]
    with pytest.raises(InputError, match="Did you mean 'yes'"):
        encode(TOKENIZER, [Labelled("text", None, "yess")], LABELS)


def test_a_model_of_pairs_refuses_a_single_text():
    with pytest.raises(InputError, match="takes two texts a row, not one text"):
        encode(TOKENIZER, [Labelled("text", None, None)], LABELS.replace(texts=2))
