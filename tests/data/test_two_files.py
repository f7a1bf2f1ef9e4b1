"""Questions spread over several columns, and answers in a second file."""

import gzip
import json

import pytest

from plmlab.data import Choice, Labelled, Parallel, read_examples, resolve
from plmlab.errors import InputError

SITUATIONS = "".join(
    json.dumps({"context": f"Story {i // 3}.", "question": f"Why {i}?", "answerA": "x", "answerB": "y"})
    + "\n"
    for i in range(60)
)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("name", ["dev-labels.lst", "dev-labels.lst.gz"])
def test_answers_are_found_beside_the_questions(write, first, name):
    lines = f"{first + 1}\r\n{first}\r\n".encode() * 30 + b"\r\n"
    write(name, gzip.compress(lines) if name.endswith(".gz") else lines)
    rows = read_examples(write("dev.jsonl", SITUATIONS), "choice")
    assert rows[:2] == [Choice("Story 0. Why 0?", ("x", "y"), 1), Choice("Story 0. Why 1?", ("x", "y"), 0)]


def test_given_answers_are_part_of_the_data_set_and_a_context_stays_in_one_split(write):
    questions, key = str(write("a.jsonl", SITUATIONS)), write("key.txt", "A\nB\n" * 30)
    data = resolve(questions, answers_file=str(key), profile="quick")
    assert data == resolve(f"{questions}+key.txt", profile="quick")
    splits, before = data.load(), data.fingerprint()
    stories = [
        {row.question.split(".")[0] for row in part} for part in (splits.train, splits.dev, splits.test)
    ]
    assert list(map(len, stories)) == [16, 2, 2]
    key.write_text("B\nA\n" * 30 + "\n")
    assert data.fingerprint() != before


def test_a_files_own_labels_yield_only_to_those_that_are_given(write):
    path = write("a.csv", "text,label\ngood,x\nbad,y\n")
    write("a-labels.lst", "1\n2\n3\n")
    assert [row.label for row in read_examples(path, "label")] == ["x", "y"]
    assert [row.label for row in read_examples(path, "label", answers_file=write("b", "\nq\n"))] == [
        None,
        "q",
    ]


def test_answers_that_are_not_one_a_row_are_refused(write):
    with pytest.raises(InputError, match=r"has 60 rows and .*key has 59 answers"):
        read_examples(write("a.jsonl", SITUATIONS), "choice", answers_file=write("key", "0\n" * 59))


@pytest.mark.parametrize(
    ("task", "columns", "expected"),
    [
        ("choice", {"question": "w,x", "options": "u,v"}, Choice("W X", ("U", "V"), None)),
        ("label", {"text": "u,none,v", "text_pair": "w", "label": "x, y"}, Labelled("U V", "W", "X Y")),
        ("parallel", {"source": "u,v", "context": "w,x", "target": "y"}, Parallel("U V", "Y", (), "W X")),
    ],
)
def test_any_role_takes_several_columns(write, task, columns, expected):
    assert read_examples(write("a.csv", "u,v,none,w,x,y\nU,V,,W,X,Y\n"), task, columns=columns) == [expected]
