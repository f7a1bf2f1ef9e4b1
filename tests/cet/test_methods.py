from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional as F

from plmlab.cet import CET, ChoiceRun, References
from plmlab.cet.experiment import overlap_with_training, reference_items
from plmlab.cet.forgetting import cloze_hits, make_clozes
from plmlab.cet.methods.augmentation import Augmentation
from plmlab.cet.methods.bss import BSS
from plmlab.cet.methods.r3f import R3F
from plmlab.cet.references import gold_answers
from plmlab.data import Choice, Data
from plmlab.errors import InputError
from plmlab.models import tiny
from plmlab.models.classifier import Classifier, sequences_of
from plmlab.models.inputs import Format
from plmlab.models.kept import load_kept
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.method import Step
from plmlab.training.recipe import Recipe
from plmlab.training.scoring import predict_logits
from plmlab.training.step import accumulate, make_scaler

SAMPLE = Data(name="obqa", sample=True)
ROWS = SAMPLE.load().train[:20]


def step(token_limit=10**6):
    return Step(0, 1, 0, np.random.default_rng(0), token_limit)


def classifier_of(kind="each_option"):
    torch.manual_seed(0)
    classifier = Classifier.pretrained(Model(name="tiny-bert"), Format(kind=kind, options=5))
    for parameter in classifier.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return classifier.eval()


def cet(classifier, rows, indices, w0):
    references = reference_items(classifier, rows, indices)
    return CET.using(w0=w0).build(classifier, classifier.encode(rows), references=references)


def loss_of(method, rows):
    total, count = method.loss(method.groups(rows, step()), step())
    return total.item() / count


@pytest.mark.parametrize("kind", ["each_option", "all_option"])
def test_a_reference_is_the_neighbours_question_with_the_anchors_options(kind):
    classifier = classifier_of(kind)
    rows = [Choice("One?", ("a", "b", "c"), 2), Choice("Two, then?", ("d", "e", "f", "g"), 0)]

    def p_gold(row):
        return classifier(classifier.encode([row])).softmax(1)[0, row.answer].item()

    mixed = 0.6 * p_gold(rows[0]) + 0.4 * p_gold(replace(rows[0], question="Two, then?"))
    method = cet(classifier, rows, np.array([[1, -1], [-1, -1]]), w0=0.6)
    assert loss_of(method, [0, 1]) == pytest.approx(-np.log([mixed, p_gold(rows[1])]).mean(), abs=1e-5)


def test_augmentation_weighs_the_losses_of_cets_inputs():
    classifier = classifier_of()
    rows = [
        Choice("One?", ("a", "b"), 1),
        Choice("Two, then?", ("d", "e", "f"), 0),
        Choice("Three?", ("g", "h"), 0),
    ]

    def loss(row, question=None):
        items = classifier.encode([replace(row, question=question or row.question)])
        return F.cross_entropy(classifier(items), classifier.labels(items)).item()

    first = 0.6 * loss(rows[0]) + 0.2 * loss(rows[0], "Two, then?") + 0.2 * loss(rows[0], "Three?")
    references = reference_items(classifier, rows, np.array([[1, 2], [-1, -1], [-1, -1]]))
    method = Augmentation.using(w0=0.6).build(classifier, classifier.encode(rows), references=references)
    assert loss_of(method, [0, 1]) == pytest.approx((first + loss(rows[1])) / 2, abs=1e-5)


def test_bss_penalises_each_eight_questions():
    classifier = classifier_of("all_option")
    items = classifier.encode(ROWS[:10])
    features = classifier.pooled(sequences_of(items)).detach().numpy()
    first, rest = (np.linalg.svd(part)[1][-1] ** 2 for part in (features[:8], features[8:]))
    plain = F.cross_entropy(classifier(items), classifier.labels(items)).item()
    expected = plain + 100 * (0.8 * first + 0.2 * rest)
    method = BSS.using(weight=100).build(classifier, items)
    assert loss_of(method, list(range(10))) == pytest.approx(expected, rel=1e-3)


def test_r3f_adds_a_penalty_only_through_its_noise():
    classifier = classifier_of()
    items = classifier.encode(ROWS)
    plain = F.cross_entropy(classifier(items), classifier.labels(items)).item()
    method = R3F(classifier, items)
    assert loss_of(method, list(range(20))) == pytest.approx(plain, abs=1e-5)
    method = R3F.using(noise=1).build(classifier, items)
    assert loss_of(method, list(range(20))) > plain + 1e-3


@pytest.mark.parametrize("name", ["cet", "bss"])
def test_cutting_the_batch_leaves_the_gradient_alone(name):
    classifier, recipe, gradients = classifier_of(), Recipe(precision="float32"), []
    references = References(k=2, random=True).find(gold_answers(ROWS), 0)
    method = BSS(classifier, classifier.encode(ROWS))
    if name == "cet":
        method = cet(classifier, ROWS, references, 0.7)
    for token_limit in (10**6, 400):
        classifier.zero_grad()
        accumulate(method, list(range(20)), step(token_limit), recipe, 0, make_scaler(recipe))
        gradients.append([parameter.grad.clone() for parameter in classifier.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_roberta_large_has_the_published_parameter_count():
    shape = {
        "hidden_size": 1024,
        "num_hidden_layers": 24,
        "num_attention_heads": 16,
        "intermediate_size": 4096,
    }
    config = transformers.RobertaConfig(
        vocab_size=50265, max_position_embeddings=514, type_vocab_size=1, **shape
    )
    with torch.device("meta"):
        classifier = Classifier(transformers.RobertaModel(config), None, Format(kind="each_option"))
    assert sum(parameter.numel() for parameter in classifier.parameters()) == 355_360_769


def test_overlap_with_training():
    train = [Choice("Why?", ("Sun", "moon"), 0)]
    overlap = overlap_with_training(
        train, [Choice("why? ", ("sun", "moon"), 1), Choice("How?", ("sun", "x"), 0)]
    )
    assert overlap["test_answer_seen"].tolist() == [False, True]
    assert overlap["test_question_seen"].tolist() == [True, False]


def test_a_cloze_hides_all_of_the_last_content_word():
    tokenizer = tiny.tokenizer("tiny-roberta")
    (cloze,) = make_clozes(tokenizer, ["plants need sunlight for this", "it is so"])
    assert tokenizer.decode(list(cloze.answers.values())) == " sunlight"
    assert tokenizer.decode(cloze.masked.ids, skip_special_tokens=True) == "plants need for this."


def test_the_cloze_test_reads_the_encoder_that_it_is_given(downloaded):
    model = downloaded("distilbert/distilroberta-base")
    encoder = model.load()
    clozes = make_clozes(
        model.tokenizer(), ["The capital of France is Paris", "The Earth revolves around the sun"]
    )
    assert cloze_hits(model, encoder, clozes).any()
    torch.nn.init.normal_(encoder.encoder.layer[-1].output.dense.weight)
    assert not cloze_hits(model, encoder, clozes).any()


def test_a_model_without_a_masked_word_head_is_refused(minilm):
    with pytest.raises(InputError, match="no weights for cls"):
        cloze_hits(minilm, minilm.load(), [])


def test_a_run_learns_and_its_kept_model_gives_the_stored_logits(tmp_path):
    recipe = Recipe(learning_rate=5e-3, steps=60, batch_size=8, evaluate_every=15, precision="float32")
    run = ChoiceRun(
        data=SAMPLE.replace(train=8), model=Model(name="tiny-bert"), method="cet", recipe=recipe, keep=True
    )
    record = execute(run, Options(out=tmp_path))
    assert record.curve[-1]["train_loss"] < 0.6 * record.curve[0]["train_loss"]
    assert record.scores[0].value == max(point["dev_accuracy"] for point in record.curve)
    classifier, _ = load_kept(record.kept)
    logits = predict_logits(classifier, classifier.encode(SAMPLE.load().test), "float32")
    np.testing.assert_allclose(logits, record.arrays["test_logits"], atol=1e-5)
