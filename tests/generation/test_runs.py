import gzip
import json
import string
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from torch.overrides import TorchFunctionMode

from plmlab.data import Data, Parallel, resolve
from plmlab.errors import InputError
from plmlab.generation import Decoding, Retriever, ask, load_generator
from plmlab.generation.answering import DROPPED, NO_MATCH
from plmlab.generation.costs import peak_tensor_bytes
from plmlab.generation.decoding import generate_texts
from plmlab.generation.design import T5, Design, Size
from plmlab.generation.diversity import DecodingRun, count_rows
from plmlab.generation.experiment import SPARE_TOKENS, GenerationRun
from plmlab.generation.inputs import tokenize
from plmlab.generation.knowledge import Distance, Knowledge, KnowledgeBase, PassageFiles, RetrievalRun
from plmlab.generation.methods.mlm_nsp import MASK_TOKEN, Pretraining, masked_pair, sentence_boundaries
from plmlab.generation.methods.teacher_forcing import TeacherForcing
from plmlab.generation.metrics import pooled_ratio
from plmlab.generation.pretraining import PretrainingRun
from plmlab.metrics.text import corpus_bleu
from plmlab.models.seq2seq import IGNORED, Pair
from plmlab.options import Options
from plmlab.training import devices
from plmlab.training.execute import execute
from plmlab.training.planning import complete
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab.training.store.folders import is_of
from plmlab.training.store.record import read_record
from released.examples import RELEASES

DESIGN = Design(model=T5(name="tiny-t5"), segment_length=64, dropout=0)
TOKENIZER = DESIGN.model.tokenizer()
SQUAD, DIALOGUES = Data(name="squad", sample=True), Data(name="dialogsum", sample=True)
BASE = KnowledgeBase(data=SQUAD)


@pytest.fixture
def finish(tmp_path):
    return lambda run: execute(run, Options(out=tmp_path))


def test_a_reader_learns_from_the_users_questions_and_folder_of_passages(tmp_path, finish, users_data):
    data = users_data("question,answer\nWhat do owls hunt?,mice\nWhen does grain ripen?,August\n")
    (folder := tmp_path / "notes").mkdir()
    (folder / "a.md").write_text("Owls hunt mice.\n\nGrain ripens in August.\n\nNothing else.")
    retrieval = RetrievalRun(data=data, base=KnowledgeBase(data=data, files=PassageFiles(path=str(folder))))
    run = GenerationRun(
        experiment="knowledge",
        data=data,
        design=DESIGN,
        recipe=Recipe(steps=60, learning_rate=1e-2, evaluate_every=60),
        reads=Knowledge(source="retrieved", retrieval=retrieval),
        keep=True,
    )
    assert GenerationRun.model_validate_json(run.model_dump_json()).model_dump() == run.model_dump()
    record = finish(run)
    assert record.texts["test"] == ["mice", "August"]
    assert record.arrays["test_exact_match"].tolist() == [1, 1]
    assert finish(run.replace(recipe=None)).arrays["test_exact_match"].tolist() == [0, 0]
    assert finish(retrieval).arrays["answer_within"][:, 0].all()

    generator, retriever = load_generator(record.kept), Retriever(retrieval.base.load())
    answer = ask(*generator, retriever, "What do owls hunt?")
    assert (answer.text, answer.passages, answer.note) == ("mice", ["Owls hunt mice."], "")
    assert 0.3 < answer.support[0] <= 1
    assert ask(*generator, retriever, "Zebras?")[1:] == ([], [], NO_MATCH)
    with pytest.raises(InputError, match="question is empty"):
        ask(*generator, retriever, " ")


def test_reuse_follows_the_users_passages_and_not_their_name(tmp_path, finish):
    def search_in(place, text):
        (folder := tmp_path / place / "notes").mkdir(parents=True, exist_ok=True)
        (folder / "a.md").write_text(text)
        return RetrievalRun(data=SQUAD, base=BASE.replace(files=PassageFiles(path=str(folder))))

    def reused(run):
        return complete([run], Options(out=tmp_path, reuse=True), [])[run]

    first = finish(search_in("here", "Owls hunt mice."))
    assert reused(search_in("moved", "Owls hunt mice.")).id == first.id
    changed = reused(search_in("here", "Owls hunt mice.\n\nGrain ripens in August."))
    assert changed.info["passages"] == first.info["passages"] + 1


def test_a_users_long_target_is_learnt_whole_and_can_be_written(users_data, finish):
    target = " ".join(string.ascii_letters)
    data = users_data(f"source,target\nthe letters,{target}\n")
    recipe = Recipe(steps=80, learning_rate=1e-2, evaluate_every=80)
    run = GenerationRun(experiment="x", data=data, design=DESIGN, recipe=recipe, keep=True)
    record = finish(run)
    assert record.texts["test"] == [target]
    assert (record.info["cut_targets"], record.info["unreachable_targets"]) == (0, 0)
    generator = load_generator(record.kept)
    assert generator[0].generation_config.max_new_tokens == 53 + SPARE_TOKENS
    assert ask(*generator, Retriever(["owls"]), "the letters").text == target
    assert finish(run.replace(recipe=None, max_target=8)).info["unreachable_targets"] == 1


def test_a_model_that_training_did_not_improve_is_not_kept_and_still_answers(finish):
    ruinous = Recipe(steps=1, learning_rate=100)
    run = GenerationRun(
        experiment="x", data=DIALOGUES, design=DESIGN, recipe=ruinous, max_target=2, keep=True
    )
    step_0 = run.replace(recipe=None)
    assert (run.trains, step_0.trains, step_0.keep) == (True, False, False)
    assert (finish(run).info["best_step"], finish(run).kept, finish(step_0).kept) == (0, None, None)
    decoded = finish(DecodingRun(generator=run, decoding=Decoding(), spelling=""))
    assert decoded.texts["raw"] == finish(step_0).texts["test"]
    unkept = run.replace(recipe=ruinous.replace(learning_rate=1e-2), keep=False)
    with pytest.raises(InputError, match="has not saved its model"):
        unkept.load(finish(unkept))


def test_the_head_rate_reaches_the_cross_segment_layer_alone(finish):
    """Adam's first step moves each weight by its rate."""
    recipe = Recipe(steps=1, learning_rate=1e-3, head_learning_rate=0.1, weight_decay=0, checkpoint="last")
    data = DIALOGUES.replace(train=2, dev=1, test=1)
    run = GenerationRun(
        experiment="segments", data=data, design=DESIGN, recipe=recipe, max_target=4, keep=True
    )
    encoder = run.load(record := finish(run))[0].encoder
    assert encoder.cross_segment.o.weight.abs().max().item() == pytest.approx(0.1, rel=0.01)
    assert encoder.positions.weight.abs().max().item() == pytest.approx(1e-3, rel=0.01)
    assert "layer_rate=0.1" in record.identity.variant


def test_the_last_checkpoint_is_kept_and_never_taken_for_step_0(finish):
    recipe = Recipe(steps=2, learning_rate=1e-2, checkpoint="last")
    run = GenerationRun(experiment="x", data=DIALOGUES, design=DESIGN, recipe=recipe, max_target=2, keep=True)
    model, _ = run.load(finish(run))
    assert model.encoder.cross_segment.o.weight.any()
    with pytest.raises(InputError, match="has not saved its model"):
        run.replace(keep=False).load(finish(run.replace(keep=False)))


def test_a_users_recall_tells_a_number_from_its_negative(users_data, finish):
    data = users_data("question,answer,context\nHow cold?,-5,Cold is 5.\n几点？,七点,火车七点出发。\n")
    retrieval = RetrievalRun(data=data, base=KnowledgeBase(data=data))
    assert finish(retrieval).arrays["answer_within"][:, 0].tolist() == [False, True]


def test_decoding_scores_chinese_by_character(users_data):
    counts = count_rows(
        ["火车七点出发。"] * 2, users_data("source,target\na,火车七点出发。\nb,火车七点出发。\n")
    )
    assert (corpus_bleu(counts["bleu"]), pooled_ratio(counts["distinct_2"])) == pytest.approx((100, 0.5))


def test_missed_and_invented_slots_by_hand(users_data):
    rows = [
        '"name[Ox], food[French], price[under 20]",Ox has cheap French food.',
        '"name[Elk], food[Thai], price[cheap], area[riverside], kids[yes]",Elk.',
    ]
    data = users_data("\n".join(["source,target", *rows]))
    counts = count_rows(["Yes, Ox is a cheap Thai place by the riverside.", "Elk is Thai."], data)
    assert counts["slots_covered"].tolist() == [[1, 3], [2, 4]]
    assert counts["slots_invented"].tolist() == [[2, 3], [0, 4]]  # the reference says "cheap" too


def test_text_that_the_model_cannot_spell_is_refused(users_data, finish, monkeypatch):
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *".?:"]
    latin = transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    model, retriever = DESIGN.build(), Retriever(["Поезд уходит в семь.", "Run `make` first, Иван."])
    with pytest.raises(InputError, match=r"no token for .* 2 of 2 words .*byt5"):
        ask(model, latin, retriever, "Когда поезд?")
    assert ask(model, latin, retriever, "Run what?", max_tokens=1).note == DROPPED

    monkeypatch.setattr(T5, "tokenizer", lambda model: latin)
    data = users_data("source,target\nThe train,Поезд\n")
    with pytest.raises(InputError, match="3 of 3 targets"):
        finish(GenerationRun(experiment="x", data=data, design=DESIGN, recipe=None))


def test_each_source_gives_its_passages(finish, tmp_path):
    retrieval, rows = RetrievalRun(data=SQUAD, base=BASE), SQUAD.load().test
    work = Work(0, tmp_path, folders={retrieval: finish(retrieval).folder})

    def given(source):
        return Knowledge(source=source, retrieval=retrieval, k=2).passages(rows, "test", work)

    assert given("none") == [[]] * len(rows)
    assert given("gold") == [[row.context] for row in rows]
    assert all(row.context in found for row, found in zip(rows, given("retrieved"), strict=True))
    assert all(len(set(drawn)) == 2 for drawn in given("random"))
    assert given("random") == given("random") != given("retrieved")


def test_a_distant_answer_stands_in_a_run_of_its_paragraphs_sentences():
    sentences = ["Nine lived here.", "It rains.", "The ferry leaves at nine.", "It is red.", "Gulls follow."]
    rows = [Parallel("When does the ferry leave?", "nine", context=" ".join(sentences))] * 60
    texts = Distance(base=BASE).passages(rows, "test", TOKENIZER)
    runs = {tuple(sentences[start:end]) for start in range(3) for end in range(3, 6) if end - start <= 3}
    assert set(map(tuple, texts)) == runs
    spanning = Parallel("What?", "rains. The ferry", context=rows[0].context)
    assert Distance(base=BASE).passages([spanning], "test", TOKENIZER) == [[spanning.context]]


def test_a_longer_distance_adds_no_second_answer():
    rows, distance = SQUAD.load().test, Distance(base=BASE, tokens=400)
    for row, text in zip(rows, distance.passages(rows, "test", TOKENIZER), strict=True):
        assert all(sentence in row.context for sentence in text if row.target in sentence)
        assert row.target in " ".join(text)
        assert sum(map(len, tokenize(TOKENIZER, text))) >= 400
    with pytest.raises(InputError, match="not 4,000"):
        distance.replace(tokens=4000).passages(rows, "test", TOKENIZER)


def test_the_layers_share_is_zero_until_it_is_trained(finish):
    recipe = Recipe(steps=2, learning_rate=1e-2, checkpoint="last")
    settings = {"data": SQUAD, "design": DESIGN, "reads": Distance(base=BASE), "max_target": 2}
    before, after = (finish(GenerationRun(experiment="x", recipe=r, **settings)) for r in (None, recipe))
    assert not before.arrays["test_layer_share"].any()
    assert after.arrays["test_layer_share"].all()


def test_squad_2_is_trained_on_without_its_unanswerable_questions(tmp_path, finish, caplog):
    def paragraph(n):
        found = {"answers": [{"text": f"pier {n}", "answer_start": 18}], "is_impossible": False}
        missing = {"answers": [], "plausible_answers": [{"text": "Ferry"}], "is_impossible": True}
        asked = [
            {"question": f"Where is ferry {n}?", **found},
            {"question": f"Who owns ferry {n}?", **missing},
        ]
        return {"context": f"Ferry {n} lies at pier {n}. It is red.", "qas": asked}

    articles = [{"title": "Ferries", "paragraphs": [paragraph(n) for n in range(10)]}]
    (path := tmp_path / "v2.json").write_text(json.dumps({"version": "v2.0", "data": articles}))
    data = resolve(str(path), profile="quick", task="parallel")
    assert "10 rows have no" in caplog.text
    base = KnowledgeBase(data=data)
    retrieved = Knowledge(source="retrieved", retrieval=RetrievalRun(data=data, base=base))
    for reads, reading in ((retrieved, "knowledge"), (Distance(base=base), "cross_segment")):
        design = DESIGN.replace(reading=reading)
        run = GenerationRun(experiment="x", data=data, design=design, recipe=Recipe(steps=1), reads=reads)
        record = finish(run)
        assert (record.info["train_rows"], len(record.texts["test"])) == (8, 1)


def test_the_releases_records_pass_for_no_new_reader_or_objective(tmp_path):
    for line in gzip.decompress((RELEASES["0.1.0"] / "records.jsonl.gz").read_bytes()).splitlines():
        (folder := tmp_path / json.loads(line)["id"]).mkdir()
        (folder / "record.json").write_bytes(line)
    for pattern, kind in (("*=retrieved-k=3-squad-*", GenerationRun), ("mlm-nsp-*", PretrainingRun)):
        record = read_record(next(tmp_path.glob(pattern)))
        run = kind.model_validate(record.settings)
        if kind is GenerationRun:
            new = [run.replace(design=run.design.replace(reading=how)) for how in ("knowledge", "fusion")]
        else:
            new = [run.replace(nsp=False)]
        assert is_of(record, run)
        assert not any(is_of(record, each) for each in new)


def test_a_run_after_a_limit_scores_just_the_rows_that_the_limit_leaves(finish):
    run = GenerationRun(experiment="x", data=DIALOGUES, design=DESIGN, recipe=None, max_target=2)
    parts = run.replace(data=DIALOGUES.replace(test=2)), run.replace(after=2)
    first, rest, whole = (finish(each).arrays["test_tokens"].tolist() for each in (*parts, run))
    assert (len(rest), sorted(first + rest)) == (1, sorted(whole))
    with pytest.raises(InputError, match="no test rows after the first 3"):
        finish(run.replace(after=3))


def test_long_input_is_refused_unless_the_design_truncates(finish):
    run = GenerationRun(experiment="x", data=DIALOGUES, design=DESIGN.replace(max_input=70), recipe=None)
    with pytest.raises(InputError, match="`max_input` is 70"):
        finish(run)
    truncated = run.replace(design=run.design.replace(reading="truncated"), max_target=2)
    assert finish(truncated).arrays["test_tokens"].max() == 64


def test_a_set_without_paragraphs_or_passages_has_no_knowledge_base():
    with pytest.raises(InputError, match="knowledge base is empty"):
        KnowledgeBase(data=DIALOGUES).load()


def test_masking_follows_berts_shares_and_the_next_sentence_label_is_true():
    breaks = sentence_boundaries(TOKENIZER, [row.source for row in DIALOGUES.load().train], 40)
    rng, mask = np.random.default_rng(0), TOKENIZER.convert_tokens_to_ids(MASK_TOKEN)
    pairs = [(first, masked_pair(first, breaks, TOKENIZER, rng)) for first in breaks * 15]
    for first, pair in pairs:
        whole = tuple(
            i if label == IGNORED else label for i, label in zip(pair.ids, pair.labels, strict=True)
        )
        assert (whole[len(first.before) + 1 : -1] == first.after) == pair.follows
        assert pair.ids.count(TOKENIZER.eos_token_id) == 2
    ids, labels = (np.concatenate([pair[side] for _, pair in pairs]) for side in (0, 1))
    chosen = labels != IGNORED
    shares = [chosen.mean(), (ids[chosen] == mask).mean(), (ids == labels)[chosen].mean()]
    assert shares == pytest.approx([0.15, 0.8, 0.1], abs=0.02)
    assert np.mean([pair.follows for _, pair in pairs]) == pytest.approx(0.5, abs=0.05)


def test_pretraining_learns_and_fine_tuning_starts_from_it(finish):
    design = DESIGN.replace(size=Size(width=32, layers=1), segment_length=24)
    recipe = Recipe(steps=30, batch_size=8, learning_rate=1e-2, evaluate_every=30)
    start = PretrainingRun(data=DIALOGUES, design=design, recipe=recipe)
    first, last = finish(start).curve
    assert last["mlm_loss"] < first["mlm_loss"] - 0.5
    run = GenerationRun(experiment="x", data=DIALOGUES, design=design, recipe=None, max_target=20)
    losses = [finish(each).arrays["test_loss"][:, 0].sum() for each in (run.replace(start=start), run)]
    assert losses[0] < losses[1]


def test_mlm_alone_gives_the_nsp_head_no_gradient():
    breaks, rng = (
        sentence_boundaries(TOKENIZER, [row.source for row in DIALOGUES.load().train], 20),
        np.random.default_rng(0),
    )
    pairs = [masked_pair(first, breaks, TOKENIZER, rng) for first in breaks[:4]]
    for nsp in (False, True):
        method = Pretraining(DESIGN.build(), TOKENIZER, breaks, nsp)
        method.loss(pairs, None)[0].backward()
        assert method.model.shared.weight.grad.any()
        assert method.head.weight.grad.any() == nsp


def test_the_cross_segment_layer_can_learn_which_sentence_follows(users_data, finish):
    texts = "".join(f"{letter * 6}. " * 4 + ",x\n" for letter in "BCDFGHJKLMPQVWXZ")
    design = DESIGN.replace(size=Size(width=32, layers=1), segment_length=8)
    recipe = Recipe(steps=200, batch_size=16, learning_rate=4e-3, evaluate_every=200)
    run = PretrainingRun(data=users_data(f"source,target\n{texts}"), design=design, recipe=recipe)
    assert finish(run).curve[-1]["nsp_accuracy"] == pytest.approx(finish(run).arrays["dev_nsp_right"].mean())
    assert finish(run).curve[-1]["nsp_accuracy"] > 0.8


@pytest.mark.parametrize("beams", [1, 3])
def test_what_is_written_does_not_depend_on_the_batch(beams):
    model, sources = DESIGN.build(), [(50, 2), (70, 80, 90, 2), (100, 2, 110, 120, 130, 2)]
    torch.manual_seed(0)
    for name, weight in model.named_parameters():  # as initialised, it only repeats one token
        if weight.ndim == 2:
            weight.data.normal_(std=1 if "shared" in name else 0.3)
    written = partial(
        generate_texts, model, TOKENIZER, max_tokens=6, decoding=Decoding(beams=beams), precision="float32"
    )
    assert written(sources) == [written([source])[0] for source in sources]
    assert len(set(written(sources))) > 1


def test_sampling_varies_and_its_narrowest_forms_are_greedy():
    model, sources = DESIGN.build(), [(50, 60, 2)] * 6

    def written(**settings):
        return generate_texts(model, TOKENIZER, sources, 6, Decoding(**settings))

    assert len(set(written())) == 1
    assert written(top_k=1) == written(top_p=1e-6) == written()
    assert len(set(written(top_p=1.0))) > 1
    assert Decoding(top_p=0.9).options()["top_k"] == 0


def test_post_processing_removes_the_repeats_that_a_model_has_learnt(users_data, finish):
    data = users_data("source,target\nname[Ox],Ox is a resturant. Ox is a resturant.\n")
    recipe = Recipe(steps=80, learning_rate=1e-2, evaluate_every=80)
    generator = GenerationRun(experiment="x", data=data, design=DESIGN, recipe=recipe, keep=True)
    record = finish(DecodingRun(generator=generator, decoding=Decoding(beams=2)))
    scores = {(score.metric, score.variant): score.value for score in record.scores}
    assert record.texts["cleaned"] == ["Ox is a restaurant."]
    assert scores["bleu", "text=raw"] == pytest.approx(100)
    assert scores["repeats", "text=raw"] == 2
    assert (scores["repeats", "text=cleaned"], scores["slots_covered", "text=cleaned"]) == (0, 1)


def test_peak_bytes_count_what_is_alive_at_once():
    def one_after_another():
        for _ in range(3):
            torch.ones(2**18, device=devices.device())

    assert peak_tensor_bytes(one_after_another) == 2**20
    assert (
        peak_tensor_bytes(lambda: [torch.ones(2**18, device=devices.device()) for _ in range(3)]) == 3 * 2**20
    )


def test_a_setting_that_cannot_apply_is_refused_when_the_run_is_made():
    generator = GenerationRun(experiment="x", data=DIALOGUES, design=DESIGN, recipe=Recipe())
    with pytest.raises(ValueError, match="Unknown spelling language"):
        DecodingRun(generator=generator, decoding=Decoding(), spelling="klingon")
    with pytest.raises(ValueError, match="needs `cross_segment`"):
        PretrainingRun(data=DIALOGUES, design=DESIGN.replace(reading="full"), recipe=Recipe())
    with pytest.raises(ValueError, match="depth is 2"):
        Knowledge(source="retrieved", retrieval=RetrievalRun(data=SQUAD, base=BASE, depth=2), k=3)


@pytest.mark.parametrize("reading", ["cross_segment", "knowledge"])
def test_training_and_answering_need_no_float64_which_apples_gpus_lack(reading):
    seen = set()

    class Dtypes(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            output = function(*args, **kwargs or {})
            seen.add(getattr(output, "dtype", None))
            return output

    model = DESIGN.replace(reading=reading).build()
    pairs = [Pair((50, 60, TOKENIZER.eos_token_id, 70), (80, 90))]
    with Dtypes():
        TeacherForcing(model, pairs).loss(pairs, None)
        ask(model, TOKENIZER, Retriever(["Owls hunt."]), "Do owls hunt?", max_tokens=2)
        if reading == "cross_segment":
            boundaries = sentence_boundaries(TOKENIZER, ["One. Two.", "Three. Four."], 8)
            masked = masked_pair(boundaries[0], boundaries, TOKENIZER, np.random.default_rng(0))
            Pretraining(model, TOKENIZER, boundaries, nsp=True).loss([masked], None)
    assert torch.float32 in seen
    assert torch.float64 not in seen
