"""The KL from an oracle, against hand-worked chains and the models' own parallel pass."""

import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.exposure.decoding import Encoded, generate
from plmlab.exposure.divergence import WRITERS, kl_divergence, mean_kl, measure
from plmlab.exposure.students import ReleasedStudent, begin_continuing, begin_translating
from plmlab.models.seq2seq import make_batch
from plmlab.models.source import Model
from plmlab.training.run import Work

GPT2 = Model(name="tiny-gpt2", kind="decoder")


class Chain(torch.nn.Module):
    """A Markov chain that is its own decoder. It starts from token 0, and token 2 ends it."""

    config = SimpleNamespace(eos_token_id=2)

    def __init__(self, *after):
        super().__init__()
        self.logits = torch.tensor(after).log()

    def step(self, tokens):
        return self.logits[tokens[:, 0]]

    def keep(self, rows):
        pass


def test_kl_runs_from_the_oracle_and_ignores_a_token_that_it_never_writes():
    p, q = torch.tensor([[0.5, 0.5, 0]]).log(), torch.tensor([[0.9, 0.1, 0]]).log()
    assert kl_divergence(p + 3, q).item() == pytest.approx(math.log(5 / 3))


def test_a_student_that_strays_where_it_is_worse_has_the_excess_worked_by_hand():
    oracle, student = Chain([0.5, 0.25, 0.25], [0.5, 0, 0.5]), Chain([0.25, 0.5, 0.25], [0.9, 0, 0.1])
    after_0, after_1 = math.log(2) / 4, math.log(5 / 3)
    torch.manual_seed(0)

    def begin(chain, rows):
        return chain, torch.zeros(len(rows), 1, dtype=torch.long)

    totals = measure([oracle, student], begin, range(2000), decoding="sampled", positions=2, samples=5)
    # Three in four reach the second position: after token 1 in a third of the oracle's, and two of its own.
    for writer, share in zip(WRITERS, (1 / 3, 2 / 3), strict=True):
        second = share * after_1 + (1 - share) * after_0
        assert mean_kl(totals, writer) == pytest.approx((after_0 + 0.75 * second) / 1.75, abs=0.004)


def test_ending_early_or_late_is_no_excess():
    kl, counts = np.array([1, 2, 4, 8]), np.array([[4, 4, 2, 0], [4, 1, 1, 1]])
    totals = np.stack([kl * counts, counts], axis=1)[None]
    assert [mean_kl(totals, writer) for writer in WRITERS] == [2, 2]


def test_the_oracle_as_its_own_student_has_no_error(tmp_path):
    run = ReleasedStudent(oracle=GPT2, student=GPT2, data=Data(name="wmt_news", sample=True), positions=4)
    assert [score.value for score in run.execute(Work(0, tmp_path)).scores] == [0] * 4


def test_models_with_different_vocabularies_are_refused(tmp_path, monkeypatch):
    tokenizers = [GPT2.tokenizer(), GPT2.tokenizer()]
    tokenizers[0].add_tokens(["new"])
    monkeypatch.setattr(Model, "tokenizer", lambda model: tokenizers.pop())
    run = ReleasedStudent(oracle=GPT2, student=GPT2, data=Data(name="wmt_news", sample=True))
    with pytest.raises(InputError, match="one vocabulary"):
        run.execute(Work(0, tmp_path))


@torch.no_grad()
def test_translators_get_the_kl_of_one_parallel_pass_while_rows_leave_the_batch(translator, pairs):
    oracle, student = translator.model, copy.deepcopy(translator.model)
    for weight in student.get_decoder().parameters():
        weight *= 0.8
    encoded = Encoded.of(student, make_batch(student, pairs))
    oracle.config.eos_token_id = student.config.eos_token_id = generate(encoded, [3] * 4)[0][2]
    written = generate(encoded, [8] * 4)
    assert len(set(map(len, written))) > 1

    totals = measure([oracle, student], begin_translating, pairs, decoding="greedy", positions=8)
    batch = make_batch(oracle, [pair._replace(target=ids) for pair, ids in zip(pairs, written, strict=True)])
    p, q = (Encoded.of(model, batch).predict(batch.decoder_input_ids) for model in (oracle, student))
    p[..., oracle.config.pad_token_id] = q[..., oracle.config.pad_token_id] = -torch.inf
    real = (batch.labels >= 0).numpy()
    assert (totals[:, 1, 1] == real).all()
    assert totals[:, 1, 0] == pytest.approx(kl_divergence(p, q).numpy() * real, rel=2e-3)


@torch.no_grad()
def test_so_do_language_models():
    oracle, student = GPT2.load(), Model(name="tiny-llama", kind="decoder").load()
    openings = [(40, 50), (60, 70)]
    totals = measure([oracle, student], begin_continuing, openings, decoding="greedy", positions=4)
    written = oracle.generate(torch.tensor(openings), max_new_tokens=3)
    expected = kl_divergence(oracle(written).logits, student(written).logits)[:, 1:]
    assert totals[:, 0, 0] == pytest.approx(expected.numpy(), rel=2e-3)
