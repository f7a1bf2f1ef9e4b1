"""The notebooks: which way their claims point, and which runs they plan."""

from unittest import mock

import numpy as np
import pytest

from planting import ROOT, code_cells, judged_claims
from plmlab.errors import InputError
from plmlab.generation.diversity import DecodingRun
from plmlab.generation.experiment import GenerationRun
from plmlab.generation.masks import MaskRun
from plmlab.generation.pretraining import PretrainingRun
from plmlab.notebook import Lab
from plmlab.notebook.configs import generation as configs
from plmlab.options import Options
from plmlab.training.planning import find_done
from plmlab.training.run import with_parents
from plmlab.training.store.record import Record

DISTANT = "Cross-segment attention helps on distant answers"
MASKS = {"none": [], "top layer": [3], "best layer": [1], "band": [2, 3], "all": [1, 2, 3]}
LEAD = {"truncated": -0.2, "independent": -0.1, "cross_segment": 0.1, "full": 0.0}
LEAD |= {"knowledge": 0.05, "fusion": 0.0, "concatenated": 0.1}
CONFIGS = {
    "distance": configs.LongInputConfig,
    "segments": configs.SummariesConfig,
    "knowledge": configs.KnowledgeConfig,
    "decoding": configs.DecodingConfig,
}
SETTINGS = {"segments": {"skip": ["cost"]}, "decoding": {"beams": [], "top_k": [5], "top_p": []}}
ROWS = 60


def planted(run, sign, lead, layer):
    rng = np.random.default_rng(list(run.name.encode()))

    def near(level):
        return level + rng.normal(0, 0.01, ROWS)

    def counts(level):
        return np.stack([near(level), np.ones(ROWS)], axis=1)

    if isinstance(run, DecodingRun):
        sampled = sign * 0.1 * run.decoding.samples
        levels = {"distinct_2": 0.5 + sampled, "repeats": 0.5, "slots_covered": 0.9 + sign * 0.09}
        levels["slots_invented"] = 0.11 - sign * 0.1 + sampled
        arrays = {f"{text}_{name}": counts(x) for name, x in levels.items() for text in ("raw", "cleaned")}
        arrays |= {"raw_bleu": np.ones((ROWS, 10)), "cleaned_bleu": np.ones((ROWS, 10))}
        return arrays | {"cleaned_repeats": counts(0.5 - sign * 0.1)}
    if isinstance(run, MaskRun):
        leads = [-0.3, -0.2, 0.1, 0.1, 0, 0]  # of MASKS, and of layer 2
        return {"exact_match": np.array([near(0.5 + sign * x) for x in leads]), "costs": np.ones((6, 8, 2))}
    if isinstance(run, GenerationRun):
        retrieves = getattr(run.reads, "source", "") == "retrieved" and 1 + run.reads.k / 20
        tasks = 1 + run.start.nsp if run.start else 0
        effect = sign * (lead[run.design.reading] + 0.2 * retrieves + 0.1 * tasks)
        scored = ["exact_match", "f1", "rouge_1", "rouge_2", "rouge_l"]
        arrays = {f"test_{name}": near(0.5 + effect) for name in scored}
        arrays |= {"test_tokens": np.arange(ROWS), "test_layer_share": near(0.05 + sign * layer)}
        return arrays | {"test_loss": counts(3 - effect), "costs": np.ones((4, 2))}
    return {"dev_nsp_right": near(0.5 + sign * 0.1), "answer_within": np.ones((ROWS, 20), bool)}


def judged(experiment, out, sign=1, lead=LEAD, layer=0.04, seeds=(0, 1, 2)):
    """With every claimed effect planted, times `sign`."""

    def plant(run, committed):
        info = {"best_step": 1, "tokens": 9, "passages": 9, "example": ""}
        info |= {"chosen": MASKS, "masks": [*MASKS.values(), [2]]}
        curve = [{"step": 1, "dev_loss": 1, "mlm_accuracy": 0.5, "nsp_accuracy": 0.5}]
        about = run.name, run.study, "", run.identity(), {"seed": run.seed}
        record = Record(out, *about, [], curve, info, {"commit": ""})
        vars(record)["arrays"] = planted(run, sign, lead, layer)
        return record

    settings = {"seeds": list(seeds), "seed_limits": {}} | SETTINGS.get(experiment, {})
    return judged_claims(CONFIGS[experiment].notebook, plant, out, **settings)


@pytest.mark.parametrize(("experiment", "count"), [*zip(CONFIGS, [13, 8, 4, 4], strict=True)])
def test_planted_effects_support_every_claim(tmp_path, experiment, count):
    assert [claim.verdict for claim in judged(experiment, tmp_path).values()] == ["supported"] * count


@pytest.mark.parametrize(("experiment", "leaning"), [*zip(CONFIGS, [5, 1, 1, 0], strict=True)])
def test_reversed_effects_contradict_every_claim_but_those_whose_control_fails(tmp_path, experiment, leaning):
    claims = judged(experiment, tmp_path, sign=-1).values()
    others = [claim for claim in claims if claim.verdict != "contradicted"]
    assert [claim.reading for claim in others] == ["control failed"] * leaning
    assert {claim for claim in claims if claim.role == "primary"} <= set(others)


def test_the_registered_result_of_the_new_layer_stays_primary(tmp_path):
    claim = judged_claims(CONFIGS["distance"].notebook, lambda run, committed: committed, tmp_path)[DISTANT]
    assert (claim.role, claim.seeds, claim.ours) == ("primary", 5, pytest.approx(-0.04, abs=0.005))


def test_the_layer_is_judged_only_once_it_has_left_zero(tmp_path):
    harmful = LEAD | {"cross_segment": -0.15}
    claim = judged("distance", tmp_path, lead=harmful)[DISTANT]
    assert (claim.role, claim.verdict, claim.ours) == ("primary", "contradicted", pytest.approx(-5, abs=0.5))
    assert judged("distance", tmp_path, lead=harmful, layer=-0.04)[DISTANT].reading == "control failed"


def planned(out, profile, **settings):
    """The runs that the notebooks list, with their parents. Each takes the settings that it has."""
    runs = []
    for config in CONFIGS.values():
        own = {
            key: value for key, value in settings.items() if key.partition(".")[0] in config.setting_names()
        }
        if config.load(profile, settings=own).nothing_to_run():
            continue
        names = {}
        with mock.patch.dict("os.environ", Options(out=out, dry_run=True).environment()):
            for source in code_cells(config.notebook, profile=profile, **own):
                with mock.patch.object(Lab, "plan"):
                    exec(source, names)
                if "runs" in names:
                    break
        runs += with_parents(names["runs"])
    return runs


def test_every_trained_run_of_the_cpu_profile_has_a_committed_record(tmp_path):
    runs = planned(tmp_path, "cpu")
    committed = ROOT / "results" / "cpu" / "records"
    done = find_done(runs, Options(out=tmp_path, reuse=True, dry_run=True), [committed])
    assert [run.name for run in runs if run.trains and run not in done] == []
    assert {record.id for record in done.values()} == {
        path.name for path in (committed / "generation").iterdir()
    }


@pytest.mark.parametrize(
    ("experiment", "settings", "cause"),
    [
        ("knowledge", {"knowledge.epochs": 2}, "nothing is trained"),
        ("knowledge", {"knowledge.prefix": "ask: "}, "can't apply"),
        ("knowledge", {"knowledge": {"train": 8, "head_learning_rate": 0.1}}, "needs `reading`"),
        ("distance", {"distance.epoch": 2}, "Did you mean 'epochs'"),
        ("distance", {"seeds": [1, 1]}, "a value twice"),
        ("distance", {"columns": {"source": "q"}}, "`columns` can't apply"),
        ("distance", {"seed_limits": {"ful": 1}}, "Did you mean 'full'"),
        ("distance", {"masks.train": 5}, "Unknown setting 'train'"),
        ("segments", {"mlm_nsp.test": 5}, "Unknown setting 'test'"),
        ("segments", {"dataset": ["dialogsum", "multi30k"]}, "one at a time"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused_at_once(experiment, settings, cause):
    with pytest.raises(InputError, match=cause):
        CONFIGS[experiment].load("quick", settings=settings).nothing_to_run()


@pytest.mark.parametrize(
    ("header", "passages", "suited"),
    [
        ("source,target", "", ["segments", "decoding"]),
        ("question,answer,context", "", ["distance", "knowledge"]),
        ("question,answer", "notes", ["knowledge"]),
    ],
)
def test_a_users_columns_choose_the_notebooks(tmp_path, header, passages, suited):
    settings = {"dataset": [write_rows(tmp_path, header)], "passages": passages}
    assert [name for name in CONFIGS if not CONFIGS[name].load(**settings).nothing_to_run()] == suited


def test_the_readers_share_fresh_questions_and_none_is_answered_twice(tmp_path):
    readers = {run for run in planned(tmp_path, "cpu") if getattr(run, "experiment", "") == "knowledge"}
    found = [
        (run.design.reading, run.reads.k, run.after, run.data.test)
        for run in readers
        if run.reads.source == "retrieved"
    ]
    figure = [(how, k, 1000, 1120) for how in ("concatenated", "knowledge", "fusion") for k in (3, 5, 10)]
    rest = [(how, 5, 1120, 1500) for how in ("concatenated", "fusion")]
    assert sorted(found) == sorted([("concatenated", 1, 1000, 1120), *figure, *rest])
    assert not any(run.trains for run in readers)


def test_an_arm_can_have_fewer_seeds(tmp_path):
    runs = planned(tmp_path, "cpu", seeds="0,1,2", seed_limits="{distance: 2, full: 1}")
    trained = [run for run in runs if getattr(run, "experiment", "") == "distance" and run.recipe]
    assert {run.seed for run in trained if run.design.reading == "independent"} == {0, 1}
    assert {run.seed for run in trained if run.design.reading == "full"} == {0}


def write_rows(folder, header):
    rows = [",".join(f"{column} {n}" for column in header.split(",")) for n in range(30)]
    (folder / "rows.csv").write_text("\n".join([header, *rows]))
    return str(folder / "rows.csv")


@pytest.fixture(params=["source,target", "question,answer,context"])
def users_file(request, tmp_path):
    return write_rows(tmp_path, request.param)


@pytest.mark.parametrize("profile", ["smoke", "quick", "cpu", "paper"])
def test_a_users_file_is_trained_on_whole_in_every_profile(tmp_path, users_file, profile):
    runs = planned(tmp_path, profile, dataset=users_file, skip="")
    generators = [run for run in runs if isinstance(run, GenerationRun)]
    with_data = [run for run in runs if isinstance(run, GenerationRun | PretrainingRun)]
    assert {(run.data.train, run.data.dev) for run in with_data} == {(None, None)}
    config = configs.LongInputConfig.load(profile)  # two further checks of the masks have their own limits
    for run in with_data:
        is_further = isinstance(run, MaskRun) and (run.timed or run.design.model.name == config.second_model)
        assert run.data.test in ({None, config.long_rows, config.second_rows} if is_further else {None})
    assert {run.max_target for run in generators} == {None}
    assert {run.experiment for run in generators if run.recipe} == {run.experiment for run in generators} - {
        "masks"
    }


def test_a_stated_limit_holds_for_a_users_file_and_for_our_data(tmp_path, users_file):
    stated = {"knowledge.train": "5", "segments.train": "5"}
    for dataset, test_rows in ((users_file, {None}), ("squad,dialogsum", {40, 10})):
        runs = planned(tmp_path, "quick", dataset=dataset, **stated)
        data = [run.data for run in runs if f"{getattr(run, 'experiment', '')}.train" in stated]
        assert ({each.train for each in data}, {each.test for each in data}) == ({5}, test_rows)
