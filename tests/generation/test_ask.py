"""`plmlab ask`, and reading a folder as people keep it."""

import csv
import json
import re
import shlex
import string
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers

from plmlab.data.passages import MAX_CHARACTERS, read_excerpts, read_passages
from plmlab.errors import InputError
from plmlab.generation.answering import (
    Answer,
    complete_address,
    load_reader,
    restore_characters,
    supporting_passages,
)
from plmlab.generation.design import T5, Design
from plmlab.generation.experiment import GenerationRun
from plmlab.generation.knowledge import Knowledge, KnowledgeBase, PassageFiles, RetrievalRun
from plmlab.generation.retrieval import HybridRetriever, Retriever, key_terms, recall_at
from plmlab.options import Options
from plmlab.training import devices
from plmlab.training.execute import execute
from plmlab.training.recipe import Recipe
from plmlab_tools import cli
from plmlab_tools.commands.ask import DEFAULT_ENCODER, DEFAULT_MODEL

PAGE = Path(__file__).parents[2] / "docs" / "studies" / "generation.md"
BY_WORDS = ["--encoder", "none"]


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := Path("notes")).mkdir()
    return folder


@pytest.fixture
def plmlab(capsys):
    def call(*words):
        capsys.readouterr()
        with mock.patch.object(sys, "argv", ["plmlab", *words]), pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or 0, *capsys.readouterr()

    return call


def placed(path):
    return [(excerpt.place, excerpt.text) for excerpt in read_excerpts(path)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_paragraphs_keep_their_heading_and_their_lines(notes, encoding, newline):
    text = "\n# Café\n\nIt opens\nat nine.  \n \t\n\nIt shuts at six.\n\nThe end\n"
    (notes / "a.md").write_bytes(text.replace("\n", newline).encode(encoding))
    assert placed(notes) == [
        ("lines 4-5", "Café: It opens at nine."),
        ("line 8", "Café: It shuts at six."),
        ("line 10", "Café: The end"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "# Baths\n\n## East\n\nIt is cold.\n\nEntry is 3.\n\n## West ##\n\nIt is warm.\n\nEntry is 7.\n",
        "# Baths\n## East\nIt is cold.\n\nEntry is 3.\n## West\nIt is warm.\n\nEntry is 7.",
        "=====\nBaths\n=====\n\nEast\n----\nIt is cold.\n\nEntry is 3.\n\n"
        "West\n----\n\nIt is warm.\n\nEntry is 7.",
        "# Baths\n\nEast\n\nIt is cold.\n\nEntry is 3.\n\nWest:\n\nIt is warm.\n\nEntry is 7.\n",
    ],
)
def test_every_paragraph_of_a_section_keeps_its_headings(notes, text):
    (notes / "a.md").write_text(text)
    expected = ["East: It is cold.", "East: Entry is 3.", "West: It is warm.", "West: Entry is 7."]
    assert [text for _, text in placed(notes)] == read_passages(notes) == [f"Baths: {x}" for x in expected]


def test_what_only_looks_like_a_heading_is_a_passage(notes):
    (notes / "a.md").write_text("Milk\n\nEggs\n\nPin: 12\n\n```\n# undo\n\nrm x\n```\n\n- tea\n\nAll done.")
    expected = ["Pin: 12", "``` # undo rm x ```", "- tea", "All done."]
    assert [text for _, text in placed(notes)] == ["Milk", *(f"Eggs: {text}" for text in expected)]


def test_a_file_without_blank_lines_gives_its_lines_under_their_headings(notes):
    (notes / "a.md").write_text("# East\nCold\nEntry is 3.\n# West\nWarm\nEntry is 7.")
    assert read_passages(notes) == ["East: Cold", "East: Entry is 3.", "West: Warm", "West: Entry is 7."]


@pytest.mark.parametrize(
    ("names", "question", "best"),
    [
        (["C", "C#", "Objective-C", "C++"], "Where is the C# class?", 1),
        (["C#", "C++", "C"], "where is the c++ class?", 1),
        (["C#", "C++", "C"], "Where is the C class?", 2),
        (["A", "S", "T"], "Where's class T?", 2),
        (["A", "S", "T"], "where is class s?", 1),
        (["T", "S", "A"], "Where is class A?", 2),
        (["HR", "IT"], "Where is the IT class?", 1),
    ],
)
def test_search_tells_short_names_apart(names, question, best):
    passages = [f"A class's door isn't locked. The {name} class is upstairs." for name in names]
    (scores,) = Retriever(passages, terms=key_terms).scores([question])
    assert scores[best] > 2 * max(np.delete(scores, best))


def test_only_passages_with_the_questions_short_name_are_read():
    retriever = HybridRetriever([f"A {name} class is upstairs." for name in ("C", "C#", "Objective-C", "A")])
    questions = [
        "Where is the c# class?",
        "Where is class C?",
        "Where is class A?",
        "Can I see J. Doe's class?",
    ]
    found = retriever.search(questions, 4)
    assert found[:3, :2].tolist() == [[1, -1], [0, -1], [3, -1]]
    assert sorted(found[3]) == [0, 1, 2, 3]


def test_reworded_questions_are_found_by_meaning_and_unrelated_ones_are_not(minilm):
    """The notes and questions are model-written. The last ten have no answer."""
    with Path(__file__).with_name("reworded.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["passage"]]
    passages, questions = [row["passage"] for row in rows], [row["question"] for row in rows]
    retriever, gold = HybridRetriever(passages, minilm.name), range(len(rows))
    assert recall_at(HybridRetriever(passages).search(questions, 3), gold, 3) == 0
    assert recall_at(retriever.search(questions, 3), gold, 3) > 0.9
    assert retriever.search(["What is the capital of Peru?"], 1).tolist() == [[-1]]


def test_in_a_large_folder_only_the_best_matches_are_encoded(monkeypatch):
    monkeypatch.setattr("plmlab.generation.retrieval.MAX_ENCODED", len("Owls hunt.Grain ripens."))
    retriever = HybridRetriever(["Grain ripens.", "Cats nap.", "Cats purr.", "Owls hunt."], "tiny-bert")
    assert retriever.search(["Do owls hunt?"], 4).tolist() == [[3, 0, -1, -1]]


@pytest.mark.parametrize(
    ("output", "restored"),
    [
        ("x.org/ann", "x.org/~ann"),
        ("ukasz Bak", "Łukasz Bak"),
        ("Bak", "Bak"),
        ("Ba", "Ba"),
        ("nobody", "nobody"),
    ],
)
def test_a_quotation_gets_back_the_characters_that_the_model_lacks(output, restored):
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *"./"]
    latin = transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    assert restore_characters(output, ["See x.org/~ann or {Łukasz Bak}."], latin) == restored


def test_an_address_is_completed_only_where_one_fits():
    context = "See https://a.example/x?id=7. Or (https://a.example/y)."
    assert complete_address("https://a.example/x", context) == "https://a.example/x?id=7"
    assert complete_address("https://a.example/y", context) == "https://a.example/y"
    assert complete_address("https://a.example", context) == "https://a.example"


def test_no_t5_answers_in_float16_on_a_gpu_without_bfloat16(notes, plmlab):
    choose, chosen = devices.dtype_for, []

    def on_an_old_gpu(precision):
        old_gpu = {"device": lambda: torch.device("cuda"), "has_bfloat16": lambda: False}
        with mock.patch.multiple(devices, **old_gpu):
            chosen.append(choose(precision))
        return torch.float32

    (notes / "a.txt").write_text("Owls hunt.")
    with mock.patch.object(devices, "dtype_for", on_an_old_gpu):
        assert plmlab("ask", "Do owls hunt?", "notes", "--model", "tiny-t5", "--encoder", "tiny-bert")[0] == 0
    assert set(chosen) == {torch.float32}
    assert load_reader("tiny-t5")[0].dtype == torch.float32


ADDRESS = (
    "https://example.net/parish/2031/garden-club/waiting-list-v12/index.html?lang=de&plot=907&ref=poster-5520"
)
NOTES = {
    "people.md": "The atlas was drawn by K. K. Okoro.\n\nThe gate's code is 48 15 48 15.",
    "forms.md": f"The address of the allotment form is {ADDRESS}.",
    "baths.md": "# East bath\n\nIt is cold.\n\nEntry costs 3 pounds.\n\n"
    "# West bath\n\nIt is warm.\n\nEntry costs 7 pounds.",
    "exams.md": "The F exam is in hall 21.\n\nThe F# exam is in hall 22.\n\nThe C++ exam is in hall 23.",
    "piers.md": "Pier A was opened in 1902.\n\nPier D was opened in 1931.\n\nPier S was opened in 1957.",
}


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Who drew the atlas?", "K. K. Okoro"),
        ("What is the gate's code?", "48 15 48 15"),
        ("What is the address of the allotment form?", ADDRESS),
        ("How much does entry cost at the West bath?", "7 pounds"),
        ("In which hall is the F# exam?", "22"),
        ("When was pier S opened?", "1957"),
    ],
)
def test_a_real_model_answers_undamaged(notes, plmlab, downloaded, minilm, question, answer):
    model = downloaded("google/flan-t5-small", kind="seq2seq")
    for name, text in NOTES.items():
        (notes / name).write_text(text)
    reply = json.loads(plmlab("ask", question, "notes", "--model", model.name, "--json")[1])
    assert reply["answer"].removeprefix("hall ").removesuffix(".") == answer


@pytest.mark.parametrize("unit", ["The ferry {} is\nlate. ", "item {}\n", "word{} ", "火车{}点出发。", "{}"])
def test_a_long_paragraph_is_cut_and_loses_nothing(notes, unit):
    text = "".join(unit.format(n) for n in range(600))
    (notes / "a.txt").write_text(text, encoding="utf-8")
    pieces, lines = placed(notes), text.split("\n")
    assert "".join(piece for _, piece in pieces).replace(" ", "") == "".join(text.split())
    for place, piece in pieces:
        first, last = (re.findall(r"\d+", place) * 2)[:2]
        assert len(piece) <= MAX_CHARACTERS
        assert piece in " ".join(" ".join(lines[int(first) - 1 : int(last)]).split())
        assert piece[-1] in ".。" or unit.strip()[-1] not in ".。"


def test_a_table_may_have_blank_and_repeated_headings(notes):
    (notes / "a.csv").write_text(",line,price,price\n7,bus,3,4\n")
    assert placed(notes) == [("row 2", "7; line: bus; price: 3; price: 4")]


def test_tables_are_read_by_row_and_what_cannot_be_read_is_named(notes, caplog):
    (notes / "a.csv").write_text("id,text\n1,Owls hunt.\n")
    (notes / "b.csv").write_text("Name;Phone;Room\nAda;4411;\n")
    (notes / "broken.json").write_text('{"a": ')
    (notes / "program").write_bytes(b"\x7fELF\0\0\0\x01\xff\xfe\x80")
    (notes / "scan.pdf").write_bytes(b"%PDF-")
    (notes / "empty.txt").touch()
    assert placed(notes) == [("row 2", "Owls hunt."), ("row 2", "Name: Ada; Phone: 4411")]
    assert all(name in caplog.text for name in ("broken.json", "program", "scan.pdf"))
    with pytest.raises(InputError, match=r"broken\.json"):
        read_excerpts(notes / "broken.json")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("At nine", ["It leaves at nine.", "Sails at nine."]),
        ("Paris", []),
        ("unanswerable", []),
        ("", []),
        ("yes", ["It is ninety.", "It leaves at nine.", "Sails at nine."]),
    ],
)
def test_a_passage_supports_what_it_states_and_what_it_alone_leads_to(text, expected):
    passages = ["Sails at nine.", "It leaves at nine.", "It is ninety.", "At nine, unanswerable cats sleep."]
    assert list(supporting_passages(Answer(text, passages, [0.5, 0.8, 0.9, 0.1]))) == expected


def test_a_kept_run_answers_with_file_and_place(notes, plmlab, users_data):
    (notes / "farm.txt").write_text("Nothing else.\n\n\x1b[2J Owls hunt mice.\n\nGrain ripens in August.")
    data = users_data("question,answer\nWhat do owls hunt?,mice\nWhen does grain ripen?,barley\n")
    base = KnowledgeBase(data=data, files=PassageFiles(path="notes"))
    run = GenerationRun(
        experiment="knowledge",
        data=data,
        design=Design(model=T5(name="tiny-t5"), reading="knowledge", dropout=0),
        recipe=Recipe(steps=60, learning_rate=1e-2, evaluate_every=60),
        reads=Knowledge(source="retrieved", retrieval=RetrievalRun(data=data, base=base)),
        keep=True,
    )
    kept = ["notes", "--run", execute(run, Options(out=Path.cwd())).id, "--out", ".", *BY_WORDS]

    status, out, _ = plmlab("ask", "What do owls hunt?", *kept)
    assert status == 0
    assert re.fullmatch(r"mice\n\nnotes.farm.txt, line 3 \(support \d+%\)\n   \[2J Owls hunt mice.\n", out)
    reply = json.loads(plmlab("ask", "What do owls hunt?", *kept, "--json")[1])
    assert (reply["answer"], [passage["place"] for passage in reply["passages"]]) == ("mice", ["line 3"])

    reply = json.loads(plmlab("ask", "When does grain ripen?", *kept, "--json")[1])
    assert (reply["answer"], reply["passages"], reply["closest"][0]["place"]) == (None, [], "line 5")
    assert '"barley", which none of them states' in reply["reason"]


def test_without_a_match_it_says_so_and_needs_no_model(notes, plmlab):
    (notes / "a.txt").write_text("Who knows when the ferries leave?")
    with mock.patch("plmlab.generation.answering.load_reader", side_effect=InputError("loaded")):
        status, out, _ = plmlab("ask", "Who painted Guernica, and when?", "notes", *BY_WORDS)
        assert (status, out) == (0, "No answer found. No passage matches the question.\n")
        assert "loaded" in plmlab("ask", "Which ferry?", "notes", *BY_WORDS)[2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([" ", "notes"], "question is empty"),
        (["Who?", "nowhere"], "no file or folder"),
        (["Who?", "notes"], "holds no text"),
        (["Who?", "notes", "--run", "x", "--out", "."], "No run 'x'"),
        (["Who?", "notes", "--run", "x", "--model", "y"], "not both"),
    ],
)
def test_bad_input_is_named(notes, plmlab, words, cause):
    status, out, err = plmlab("ask", *words)
    assert (status, out) == (2, "")
    assert cause in err


def test_the_manuals_recipe_gives_what_it_shows(notes, plmlab, downloaded):
    downloaded(DEFAULT_MODEL, kind="seq2seq")
    downloaded(DEFAULT_ENCODER)
    (session,) = re.findall(r"```console\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)
    assert len(steps) == 4
    for command, shown in steps:
        program, *words = shlex.split(command)
        if program == "cat":
            Path(words[0]).write_text(shown)
        else:
            assert re.sub(r"\d+%", "", plmlab(*words)[1]) == re.sub(r"\d+%", "", shown)
