import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy.special import softmax
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForMultipleChoice, AutoModelForSequenceClassification, pipeline

from plmlab.data import Choice, Labelled
from plmlab.models import tiny
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format, choice_texts
from plmlab.models.kept import load_kept, save_kept
from plmlab.models.source import Model
from plmlab.training.scoring import predict_logits

SHAPES = {
    "albert": {"embedding_size": 16},
    "electra": {},
    "deberta-v2": {"pooler_hidden_size": 32},
    "mpnet": {},
}
FAMILIES = ["bert", "roberta", "xlm-roberta", "distilbert", *SHAPES]
LABELS = Format(kind="label", labels=("=x", "1", "猫"))
PAIR, QUESTION = (
    Labelled("A dog runs.", "It moves.", None),
    Choice("Which is hot?", ("sun", "the moon", "ice"), 0),
)


def kept(family, form, folder):
    """With weights large enough that every one of them matters."""
    torch.manual_seed(0)
    if f"tiny-{family}" in tiny.NAMES:
        classifier = Classifier.pretrained(Model(name=f"tiny-{family}"), form)
    else:
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
        tokens = {"vocab_size": len(tiny.VOCABULARY), "pad_token_id": tiny.PAD}
        config = transformers.AutoConfig.for_model(family, **sizes, **tokens, **SHAPES.get(family, {}))
        classifier = Classifier(AutoModel.from_config(config), tiny.tokenizer("tiny-roberta"), form)
    for parameter in classifier.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    save_kept(classifier, 2.0, folder)
    return classifier


def logits(classifier, *rows):
    return predict_logits(classifier, classifier.encode(rows), "float32")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_pipeline_gives_our_answers_under_the_users_labels(family, tmp_path):
    ours = logits(kept(family, LABELS, tmp_path), PAIR)
    classify = pipeline("text-classification", model=str(tmp_path), top_k=None, device="cpu")
    (theirs,) = classify([{"text": PAIR.text, "text_pair": PAIR.text_pair}])
    expected = dict(zip(LABELS.labels, softmax(ours[0]), strict=True))
    assert {answer["label"]: answer["score"] for answer in theirs} == pytest.approx(expected, abs=1e-5)
    reopened, temperature = load_kept(tmp_path)
    assert (reopened.form, temperature) == (LABELS, 2)
    assert logits(reopened, PAIR) == pytest.approx(ours, abs=1e-5)
    with pytest.raises(RuntimeError, match="mismatch"):
        AutoModelForMultipleChoice.from_pretrained(tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_both_stock_classes_score_options_as_we_do(family, tmp_path):
    form = Format(kind="each_option")
    ours = logits(kept(family, form, tmp_path), QUESTION)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    batch = tokenizer(choice_texts(QUESTION, form), padding=True, return_tensors="pt")
    chosen = AutoModelForMultipleChoice.from_pretrained(tmp_path)(**{k: v[None] for k, v in batch.items()})
    scored = AutoModelForSequenceClassification.from_pretrained(tmp_path)(**batch)
    assert chosen.logits.numpy() == pytest.approx(ours, abs=1e-5)
    assert scored.logits.T.numpy() == pytest.approx(ours, abs=1e-5)


@pytest.mark.parametrize("options", [3, 20])  # 20 is more than half the hidden size
def test_all_options_in_one_text_are_labelled_by_letter(options, tmp_path):
    form, row = (
        Format(kind="all_option", options=options, max_length=256),
        Choice("Which?", tuple(map(str, range(options))), 0),
    )
    ours = logits(kept("distilbert", form, tmp_path), row)[0]
    classify = pipeline("text-classification", model=str(tmp_path), top_k=None, device="cpu")
    (theirs,) = classify([choice_texts(row, form)[0].replace("?", "?</s>")], function_to_apply="none")
    expected = dict(zip("ABCDEFGHIJKLMNOPQRST", ours, strict=False))
    assert {answer["label"]: answer["score"] for answer in theirs} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("form", [LABELS, Format(kind="each_option")])
def test_a_stock_head_that_cannot_equal_ours_refuses_to_load(form, tmp_path):
    row = PAIR if form is LABELS else QUESTION
    ours = logits(kept("modernbert", form, tmp_path), row)  # its head has a layer norm
    for stock in (AutoModelForSequenceClassification, AutoModelForMultipleChoice):
        with pytest.raises(RuntimeError, match="mismatch"):
            stock.from_pretrained(tmp_path)
    with pytest.raises((KeyError, ValueError)):
        pipeline("text-classification", model=str(tmp_path), device="cpu")("A text.")
    assert logits(load_kept(tmp_path)[0], row) == pytest.approx(ours, abs=1e-5)


def test_the_files_are_equally_readable_and_the_tokenizer_cuts_nothing(tmp_path):
    kept("bert", LABELS, tmp_path)
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
    assert Tokenizer.from_file(str(tmp_path / "tokenizer.json")).truncation is None


STORED = Path(__file__).parents[1] / "training" / "stored" / "kept-1"


def test_a_model_that_learnt_without_the_separator_is_not_given_one(tmp_path):
    ours = logits(kept("bert", Format(kind="all_option", options=3, separator=False), tmp_path), QUESTION)
    description = json.loads((tmp_path / "classifier.json").read_bytes())
    del description["input"]["separator"]
    (tmp_path / "classifier.json").write_text(json.dumps(description), encoding="utf-8")
    assert logits(load_kept(tmp_path)[0], QUESTION) == pytest.approx(ours, abs=1e-5)


def test_a_model_kept_in_format_1_predicts_as_it_did_and_can_be_kept_anew(tmp_path):
    """`answers.json` has the logits that the release gave, for a question that fits and two that don't."""
    answers = json.loads((STORED / "answers.json").read_text(encoding="utf-8"))
    rows = [Choice(row["question"], tuple(row["options"]), None) for row in answers]
    expected = np.array([row["logits"] for row in answers])
    classifier, temperature = load_kept(STORED / "model")
    assert logits(classifier, *rows) == pytest.approx(expected, abs=1e-5)
    assert temperature == 1  # stored as 0.01
    save_kept(classifier, temperature, tmp_path)
    assert logits(load_kept(tmp_path)[0], *rows) == pytest.approx(expected, abs=1e-5)
