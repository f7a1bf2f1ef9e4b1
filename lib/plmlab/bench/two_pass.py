"""A two-pass step of t5-small on 16 Koran pairs against a teacher-forced one, the optimiser included."""

from functools import partial
from typing import Any

from plmlab.bench import workloads
from plmlab.bench.timing import interleaved
from plmlab.exposure.sampling import TEACHER_FORCING, Sampling, ScheduledSampling
from plmlab.exposure.schedules import Schedule
from plmlab.exposure.translator import Translator
from plmlab.models.source import Model
from plmlab.training import devices
from plmlab.training.recipe import Recipe
from plmlab.training.step import make_optimizer, make_scaler, take_step

PAIRS = 16
NEVER_GOLD = Sampling(schedule=Schedule(kind="constant", end=0))  # the dearest case
CONTENDERS = {
    "teacher_forcing": TEACHER_FORCING,
    "two_pass": NEVER_GOLD,
    "two_pass_softmax": NEVER_GOLD.replace(mix="softmax"),
}


def measure(repeats: int, tiny: bool) -> dict[str, Any]:
    data = workloads.data_set("koran", tiny)
    with workloads.t5_small(tiny) as (name, label):
        source = Model(name=name, kind="seq2seq")
        model, tokenizer = source.load().to(devices.device()).train(), source.tokenizer()
    rows = data.load().train
    translator = Translator(model, tokenizer, 128, prefix="translate English to German: ")
    pairs = translator.encode([rows[index] for index in workloads.drawn(len(rows), PAIRS)]).pairs
    recipe = Recipe()
    optimizer, scaler = make_optimizer(model, recipe), make_scaler(recipe)

    def step(sampling: Sampling) -> None:
        method, batch = ScheduledSampling(model, pairs, sampling), list(range(len(pairs)))
        take_step(method, batch, workloads.first_step(), recipe, 0, optimizer, scaler)

    seconds = interleaved({name: partial(step, sampling) for name, sampling in CONTENDERS.items()}, repeats)
    return {
        "model": label,
        "data": workloads.describe(data),
        "tokens": sum(pair.tokens for pair in pairs),
        "pairs_per_second": len(pairs) / seconds["teacher_forcing"],
        "two_pass_over_teacher_forcing": seconds["two_pass"] / seconds["teacher_forcing"],
        "softmax_mix_over_teacher_forcing": seconds["two_pass_softmax"] / seconds["teacher_forcing"],
        "seconds": seconds,
    }
