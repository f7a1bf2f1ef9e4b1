"""Each catalogue set's files, as its publisher or the Hub ships them, made into the studies' splits."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from plmlab.data.examples import Choice, Example, Labelled, Parallel, Splits
from plmlab.data.splitting import draw, halves, is_labelled
from plmlab.data.text import read_aligned, read_lines, read_text, suffix

INFERENCE = ("entailment", "neutral", "contradiction")  # in the order of the Hub's numbers
PARAPHRASE = ("different", "paraphrase")
HALVED = "The official dev set is halved into dev and test."


def _records(path: Path) -> list[dict[str, Any]]:
    """The rows of a file whose format is known, so that nothing need be guessed."""
    if suffix(path) == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_table(path).to_pylist()
    if suffix(path) == ".csv":
        return list(csv.DictReader(io.StringIO(read_text(path))))
    if suffix(path) in (".tsv", ".txt"):
        header, *rows = _fields(path)
        return [dict(zip(header, row, strict=True)) for row in rows]
    return [json.loads(line) for line in read_text(path).split("\n") if line.strip()]


def _fields(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in read_lines(path) if line.strip()]


def _first(record: dict[str, Any], *keys: str) -> Any:
    """The value under whichever of the names this copy uses."""
    return record[next((key for key in keys if key in record), keys[0])]


def _labelled_only(rows: list[Example], notes: list[str], part: str) -> list[Example]:
    kept = [row for row in rows if is_labelled(row)]
    if len(kept) < len(rows):
        notes.append(f"{len(rows) - len(kept):,} rows of {part} have no agreed label and are left out.")
    return kept


def _dev_halved(train: list[Example], dev: list[Example]) -> Splits[Example]:
    notes = [HALVED]
    train, dev = _labelled_only(train, notes, "train"), _labelled_only(dev, notes, "the official dev set")
    return Splits(train, *halves(dev), notes=tuple(notes))


def _question(record: dict[str, Any]) -> Choice:
    if "choices" in record:
        stem = _first(record, "question", "question_stem")
        keys, options = record["choices"]["label"], record["choices"]["text"]
    else:
        stem, choices = record["question"]["stem"], record["question"]["choices"]
        keys, options = [choice["label"] for choice in choices], [choice["text"] for choice in choices]
    return Choice(stem.strip(), tuple(option.strip() for option in options), keys.index(record["answerKey"]))


def questions(train: Path, dev: Path, test: Path) -> Splits[Choice]:
    parts = [[_question(record) for record in _records(path)] for path in (train, dev, test)]
    return Splits(parts[0], parts[1], parts[2])


def csqa(train: Path, dev: Path) -> Splits[Choice]:
    pool, test = ([_question(record) for record in _records(path)] for path in (train, dev))
    drawn, rest = draw(pool, len(test), "csqa")
    note = (
        f"Test is the official dev set, as the test answers are hidden. Dev is {len(drawn):,} rows of train."
    )
    return Splits(rest, drawn, test, notes=(note,))


def facts(*paths: Path) -> Splits[Labelled]:
    if suffix(paths[0]) == ".txt":
        lines = [line.strip().strip('"') for line in read_lines(paths[0]) if line.strip()]
    else:  # the Hub has no book, but gives each question its fact
        lines = sorted({record["fact1"].strip() for path in paths for record in _records(path)})
    return Splits(test=[Labelled(line, None, None) for line in lines])


def _endings(path: Path) -> list[Choice]:
    return [
        Choice(
            _first(record, "startphrase", "ctx").strip(),
            tuple(text.strip() for text in record.get("endings") or (record[f"ending{i}"] for i in range(4))),
            int(record["label"]),
        )
        for record in _records(path)
    ]


def swag(train: Path, dev: Path) -> Splits[Choice]:
    first, second = _endings(train), _endings(dev)
    if len(first) >= len(second):
        return _dev_halved(first, second)
    pool = first + second
    held_out, rest = draw(pool, len(pool) // 3, "swag")
    note = (
        f"This copy has only {len(first):,} training rows, so all its {len(pool):,} are split again, 4:1:1."
    )
    return Splits(rest, *halves(held_out), notes=(note,))


def hellaswag(dev: Path) -> Splits[Choice]:
    return _dev_halved([], _endings(dev))


def _pair(first: str, second: str, label: str | int, names: Sequence[str]) -> Labelled:
    if label in ("-", -1):
        return Labelled(first.strip(), second.strip(), None)
    return Labelled(first.strip(), second.strip(), str(label) if label in names else names[int(label)])


def _inferences(path: Path) -> list[Labelled]:
    if suffix(path) == ".tsv":
        return [_pair(premise, hypothesis, label, INFERENCE) for premise, hypothesis, label in _fields(path)]
    columns = ("premise", "sentence1"), ("hypothesis", "sentence2"), ("gold_label", "label")
    rows = ([_first(record, *keys) for keys in columns] for record in _records(path))
    return [_pair(premise, hypothesis, label, INFERENCE) for premise, hypothesis, label in rows]


def snli(train: Path, dev: Path) -> Splits[Labelled]:
    return _dev_halved(_inferences(train), _inferences(dev))


def mnli(dev: Path) -> Splits[Labelled]:
    return _dev_halved([], _inferences(dev))


def xnli(dev: Path) -> Splits[Labelled]:
    return Splits(test=_inferences(dev), notes=("The official dev set is test here.",))


def _paraphrases(path: Path) -> list[Labelled]:
    columns = ("question1", "#1 String"), ("question2", "#2 String"), ("label", "is_duplicate", "Quality")
    rows = ([_first(record, *keys) for keys in columns] for record in _records(path))
    return [_pair(first, second, label, PARAPHRASE) for first, second, label in rows]


def qqp(train: Path, dev: Path) -> Splits[Labelled]:
    return _dev_halved(_paraphrases(train), _paraphrases(dev))


def mrpc(train: Path, test: Path) -> Splits[Labelled]:
    pool = _paraphrases(train)
    dev, rest = draw(pool, len(pool) // 10, "mrpc")
    return Splits(rest, dev, _paraphrases(test), notes=("Dev is a tenth of the official training set.",))


def twitterppdb(test: Path) -> Splits[Labelled]:
    rows = []
    if suffix(test) == ".txt":
        for first, second, votes, *_ in _fields(test):
            yes = int(votes.strip("() ").split(",")[0])  # of 6
            rows.append(_pair(first, second, "-" if yes == 3 else int(yes > 3), PARAPHRASE))
    else:
        for record in _records(test):
            columns = [
                _first(record, "sent1", "sentence1"),
                _first(record, "sent2", "sentence2"),
                record["labels"],
            ]
            nested = zip(*columns, strict=True) if isinstance(columns[0], list) else [columns]
            rows += [_pair(first, second, label, PARAPHRASE) for first, second, label in nested]
    notes = ["The official test set is halved into dev and test."]
    return Splits([], *halves(_labelled_only(rows, notes, "the test set")), notes=tuple(notes))


def _aligned(paths: Sequence[Path]) -> list[list[Parallel]]:
    """The pairs of each two consecutive files."""
    files = zip(paths[::2], paths[1::2], strict=True)
    return [[Parallel(*pair) for pair in read_aligned(source, target)] for source, target in files]


def translation(*paths: Path) -> Splits[Parallel]:
    train, dev, test = _aligned(paths)
    return Splits(train, dev, test)


def law(*paths: Path) -> Splits[Parallel]:
    dev, test = _aligned(paths)
    note = "The official dev set is train here, and the official test set is halved into dev and test."
    return Splits(dev, *halves(test), notes=(note,))


def wmt_news(*paths: Path) -> Splits[Parallel]:
    of_2013, of_2014, of_2016 = _aligned(paths)
    pool = of_2013 + of_2016
    dev, train = draw(pool, min(500, len(pool) // 10), "wmt_news")
    return Splits(
        train, dev, of_2014, notes=("Train and dev are newstest2013 and 2016; test is newstest2014.",)
    )


def aligned_test(*paths: Path) -> Splits[Parallel]:
    return Splits(test=_aligned(paths)[0])


def tatoeba_train(*paths: Path) -> Splits[Parallel]:
    return Splits([Parallel(row[-2].strip(), row[-1].strip()) for path in paths for row in _fields(path)])


def with_references(source: str, references: Iterable[str], context: str | None = None) -> Parallel:
    target, *others = dict.fromkeys(reference.strip() for reference in references)
    return Parallel(source.strip(), target, tuple(others), context and context.strip())


def grouped(pairs: Iterable[tuple[str, str]]) -> list[Parallel]:
    """One example for each distinct source, with all its references."""
    references: dict[str, list[str]] = {}
    for source, reference in pairs:
        references.setdefault(source, []).append(reference)
    return [with_references(source, texts) for source, texts in references.items()]


def squad(dev: Path) -> Splits[Parallel]:
    rows: list[tuple[str, str, list[str], str]]
    if suffix(dev) == ".json":
        rows = [
            (
                article["title"],
                qa["question"],
                [answer["text"] for answer in qa["answers"]],
                paragraph["context"],
            )
            for article in json.loads(read_text(dev))["data"]
            for paragraph in article["paragraphs"]
            for qa in paragraph["qas"]
        ]
    else:
        rows = [
            (row["title"], row["question"], row["answers"]["text"], row["context"]) for row in _records(dev)
        ]
    titles = sorted({title for title, *_ in rows})
    held_out, train = draw(titles, len(titles) // 3, "squad")
    parts = [train, *draw(held_out, len(held_out) * 3 // 8, "squad dev")]
    splits = [[with_references(*row[1:]) for row in rows if row[0] in part] for part in parts]
    note = f"The official dev set is split by article: {' / '.join(str(len(part)) for part in parts)}."
    return Splits(splits[0], splits[1], splits[2], notes=(note,))


def _dialogues(path: Path) -> list[Parallel]:
    # The Hub gives each summary a row: test_7_1, test_7_2 and test_7_3 share a dialogue.
    dialogues: dict[tuple[str, ...], list[str]] = {}
    for row in _records(path):
        key = (*_first(row, "fname", "id").split("_")[:2], row["dialogue"])
        dialogues.setdefault(key, []).extend(row[name] for name in row if name.startswith("summary"))
    return [with_references(key[-1], summaries) for key, summaries in dialogues.items()]


def dialogsum(train: Path, dev: Path, test: Path) -> Splits[Parallel]:
    return Splits(_dialogues(train), _dialogues(dev), _dialogues(test))


def e2e(*paths: Path) -> Splits[Parallel]:
    train, dev, test = ([(row["mr"], row["ref"]) for row in _records(path)] for path in paths)
    note = f"The {len(dev):,} references of dev and the {len(test):,} of test are grouped by their input."
    return Splits(
        [with_references(mr, [text]) for mr, text in train], grouped(dev), grouped(test), notes=(note,)
    )


def _intent(record: dict[str, Any]) -> Labelled:
    return Labelled(
        _first(record, "utt", "text").strip(), None, _first(record, "intent", "label_text", "label")
    )


def massive(*paths: Path) -> Splits[Labelled]:
    parts = [_records(path) for path in paths]
    if len(parts) == 1:
        parts = [[row for row in parts[0] if row["partition"] == name] for name in ("train", "dev", "test")]
    train, dev, test = ([_intent(record) for record in part] for part in parts)
    return Splits(train, dev, test)


def ha_intents(language: Path, *every_language: Path) -> Splits[Labelled]:
    shared = set.intersection(*({record["intent"] for record in _records(path)} for path in every_language))
    records = _records(language)
    rows = [_intent(record) for record in records if record["intent"] in shared]
    notes = (f"{len(records) - len(rows):,} rows are left out, as some language lacks their intent.",)
    if language.name.startswith("zh-HK"):
        return Splits(test=rows, notes=notes)
    dev, train = draw(rows, len(rows) * 15 // 100, "ha_intents")
    return Splits(train, dev, notes=notes)
