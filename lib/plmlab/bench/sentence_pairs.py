"""Fine-tuning and scoring on SNLI pairs, against the transformers Trainer with length grouping."""

import tempfile
from collections.abc import Sequence
from typing import Any

import transformers

from plmlab.bench import workloads
from plmlab.bench.timing import interleaved
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format, Item
from plmlab.training import devices
from plmlab.training.batching import rows_of_step
from plmlab.training.finetuning import FineTuning
from plmlab.training.recipe import Recipe
from plmlab.training.scoring import predict_logits
from plmlab.training.step import make_optimizer, make_scaler, take_step

ROWS = 256
RECIPE = Recipe(learning_rate=1e-5, batch_size=32)


def stock_trainer(classifier: Classifier, items: Sequence[Item], folder: str) -> transformers.Trainer:
    config = classifier.encoder.config
    config.num_labels = classifier.form.outputs
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    model.base_model.load_state_dict(classifier.encoder.state_dict(), strict=False)  # ours has a pooler too
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=1,
        learning_rate=RECIPE.learning_rate,
        weight_decay=RECIPE.weight_decay,
        per_device_train_batch_size=RECIPE.batch_size,
        per_device_eval_batch_size=RECIPE.batch_size,
        train_sampling_strategy="sequential",
        bf16=devices.has_bfloat16(),
        use_cpu=devices.device().type == "cpu",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    # Grouped by sorting: the Trainer's own grouping is this tight on a whole data set, not on so few rows.
    grouped = sorted(items, key=lambda item: item.tokens)
    rows = [{"input_ids": list(item.sequences[0].ids), "labels": item.label} for item in grouped]
    trainer = transformers.Trainer(
        model, arguments, train_dataset=rows, processing_class=classifier.tokenizer
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def measure(repeats: int, tiny: bool) -> dict[str, Any]:
    data = workloads.data_set("snli", tiny)
    splits = data.replace(train=ROWS).load()
    classifier, model = workloads.roberta("base", Format(kind="label", labels=splits.labels), tiny)
    items = classifier.encode(splits.train)
    method = FineTuning(classifier, items)
    optimizer, scaler = make_optimizer(method, RECIPE), make_scaler(RECIPE)

    def our_training() -> None:
        for index in range(RECIPE.steps_per_epoch(len(items))):
            rows = rows_of_step(len(items), RECIPE, 0, index)
            take_step(method.train(), rows, workloads.first_step(), RECIPE, 0, optimizer, scaler)

    with tempfile.TemporaryDirectory() as folder:
        trainer = stock_trainer(classifier, items, folder)
        contenders = {
            "trainer_training": trainer.train,
            "training": our_training,
            "trainer_scoring": lambda: trainer.predict(trainer.train_dataset),
            "scoring": lambda: predict_logits(classifier, items),
        }
        seconds = interleaved(contenders, repeats, warm_up=devices.device().type != "cpu")
    ours, stock = (seconds[f"{who}training"] + seconds[f"{who}scoring"] for who in ("", "trainer_"))
    return {
        "model": model,
        "data": workloads.describe(data),
        "pairs": len(items),
        "speedup": stock / ours,
        "training_speedup": seconds["trainer_training"] / seconds["training"],
        "scoring_speedup": seconds["trainer_scoring"] / seconds["scoring"],
        "seconds": seconds,
    }
