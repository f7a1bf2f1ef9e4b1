"""What each objective masks. No model is needed."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plmlab.crosslingual.methods.btmlm import BTMLM
from plmlab.crosslingual.methods.camlm import CAMLM
from plmlab.crosslingual.methods.clm import CLM
from plmlab.crosslingual.methods.mass import MASS
from plmlab.crosslingual.methods.mbart import MBART, infilled, shuffled
from plmlab.crosslingual.methods.mlm import MLM
from plmlab.crosslingual.methods.rtd import MRTD, TRTD
from plmlab.crosslingual.methods.tlm import TLM
from plmlab.crosslingual.views import IGNORED, Pair, View, Vocabulary, across, masked

MASK = 3
VOCABULARY = Vocabulary(size=100_000, mask=MASK, first_word=4)


def sentence(words, first=10):
    return np.array([0, *range(first, first + words), 2])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("words", [3, 40])
def test_mlm_takes_15_percent_and_masks_80_swaps_10_keeps_10(rng, words):
    views = [masked(sentence(words), VOCABULARY, rng) for _ in range(20_000 // words)]
    shown, targets = np.array([view.ids for view in views]), np.array([view.targets for view in views])
    chosen, original = targets != IGNORED, np.broadcast_to(sentence(words), shown.shape)
    assert chosen[:, 1:-1].mean() == pytest.approx(0.15, abs=0.005)
    assert not chosen[:, [0, -1]].any()
    assert (targets[chosen] == original[chosen]).all()
    assert (shown[~chosen] == original[~chosen]).all()
    assert (shown[chosen] == MASK).mean() == pytest.approx(0.8, abs=0.02)
    assert (shown[chosen] == targets[chosen]).mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("objective", [TLM, TRTD, CAMLM])
def test_positions_run_on_in_the_second_sentence_unless_told_to_restart(rng, objective):
    def positions(layout):
        pair = Pair(sentence(2), sentence(3), layout=layout)
        return {tuple(objective.views(pair, VOCABULARY, rng)[0].positions) for _ in range(20)}

    assert positions("continued") == {tuple(range(8))}
    assert positions("restarted") == {(0, 1, 2, 3, 0, 1, 2, 3, 4), (0, 1, 2, 3, 4, 0, 1, 2, 3)}


@pytest.mark.parametrize("objective", [TLM, TRTD, CAMLM])
def test_each_language_comes_first_half_of_the_time(rng, objective):
    views = [objective.views(Pair(sentence(2), sentence(3, 20)), VOCABULARY, rng)[0] for _ in range(400)]
    orders = Counter(tuple(np.where(view.predicted, view.targets, view.ids)) for view in views)
    half = pytest.approx(200, abs=30)
    assert orders == {(0, 10, 11, 2, 20, 21, 22, 2): half, (0, 20, 21, 22, 2, 10, 11, 2): half}


def test_tlm_masks_both_sides_and_hides_neither(rng):
    (view,) = TLM.views(Pair(sentence(20), sentence(40, 500)), VOCABULARY, rng)
    hidden = view.targets[view.predicted]
    assert ((hidden < 500).sum(), (hidden >= 500).sum()) == (3, 6)
    assert view.visible is None


def test_clm_predicts_the_next_token(rng):
    view, _ = CLM.views(Pair(sentence(2), sentence(3)), VOCABULARY, rng)
    assert (view.ids.tolist(), view.targets.tolist()) == ([0, 10, 11], [10, 11, 2])


def test_camlm_attention_by_hand():
    first = View(np.array([10, MASK]), np.arange(2), np.array([IGNORED, 11]))
    second = View(np.array([MASK, 21]), np.arange(2), np.array([20, IGNORED]))
    expected = [[1, 0, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0], [0, 0, 0, 1]]
    assert across(first, second, "restarted").visible.astype(int).tolist() == expected


def test_btmlm_never_shows_the_real_translation(rng):
    asking, restoring = BTMLM.views(Pair(sentence(9, first=500), sentence(20)), VOCABULARY, rng)
    assert asking.ids.tolist() == [*sentence(20), *[MASK] * 20, 2]
    assert asking.positions.tolist() == restoring.positions.tolist() == list(range(43))
    assert (restoring.predicted[:22].sum(), restoring.predicted[22:].sum()) == (3, 0)
    assert not np.isin(restoring.ids, range(500, 509)).any()


def test_mass_predicts_one_span_of_half_the_sentence(rng):
    text, starts, masks = sentence(10), set(), []
    for _ in range(200):
        source, target, *_ = MASS.views(Pair(text, text), VOCABULARY, rng)
        span = target.positions + 1
        assert span.tolist() == list(range(span[0], span[0] + 5))
        assert (target.targets == text[span]).all()
        assert (target.ids == text[span - 1]).all()
        assert (np.delete(source.ids, span) == np.delete(text, span)).all()
        starts.add(span[0])
        masks.append(source.ids[span] == MASK)
    assert starts == {1, 2, 3, 4, 5, 6}
    assert np.mean(masks) == pytest.approx(0.8, abs=0.04)


def test_mbart_hides_35_percent_in_spans_of_mean_3_and_a_half(rng):
    words = np.arange(10, 20_010)
    noised = infilled(words, MASK, rng)
    kept = noised[noised != MASK]
    assert len(kept) == 13_000
    assert (np.diff(kept) > 0).all()
    assert 7_000 / (noised == MASK).sum() == pytest.approx(3.5, abs=0.15)
    runs = [list(run) for is_mask, run in groupby(noised, lambda token: token == MASK) if not is_mask]
    assert all(run[-1] - run[0] == len(run) - 1 for run in runs)  # no word goes without leaving a mask


def test_mbart_shuffles_whole_sentences_and_rebuilds_the_original(rng):
    words = np.array([10, 11, 9, 20, 9])
    assert {tuple(shuffled(words, [9], rng)) for _ in range(20)} == {(10, 11, 9, 20, 9), (20, 9, 10, 11, 9)}
    text = np.array([0, *words, 2])
    _, target, *_ = MBART.views(Pair(text, text), VOCABULARY._replace(stops=(9,)), rng)
    assert target.targets.tolist() == [10, 11, 9, 20, 9, 2]


@pytest.mark.parametrize("objective", [MLM, CLM, TLM, CAMLM, BTMLM, MRTD, TRTD, MASS, MBART])
@given(english=st.integers(0, 12), foreign=st.integers(0, 12), seed=st.integers(0, 99))
def test_any_pair_gives_sound_views_and_stays_unchanged(objective, english, foreign, seed):
    pair = Pair(sentence(english), sentence(foreign))
    for view in objective.views(pair, VOCABULARY, np.random.default_rng(seed)):
        assert len(view.ids) == len(view.positions) == len(view.targets) > 0
        assert view.ids.dtype == view.targets.dtype == np.int64
        assert view.visible is None or view.visible.diagonal().all()
    assert [side.tolist() for side in pair.sentences] == [[*sentence(english)], [*sentence(foreign)]]
