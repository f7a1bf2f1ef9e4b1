"""A trained classifier on disk: a transformers folder, plus its head, input format and temperature."""

import json
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file

from plmlab.errors import InputError
from plmlab.metrics.temperature import fit_temperature
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.source import Model

FORMAT = 1
DESCRIPTION = "classifier.json"
HEAD = "head.safetensors"


def keep(classifier: Classifier, folder: Path, dev_logits: np.ndarray, dev_labels: np.ndarray) -> None:
    classifier.encoder.save_pretrained(folder)
    classifier.tokenizer.save_pretrained(folder)
    save_file(classifier.head.state_dict(), folder / HEAD)
    description = {
        "format": FORMAT,
        "input": classifier.form.model_dump(mode="json"),
        "temperature": fit_temperature(dev_logits, dev_labels),
    }
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")


def load_kept(folder: Path) -> tuple[Classifier, float]:
    """The classifier, in evaluation mode, and its temperature."""
    description = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
    if description["format"] > FORMAT:
        raise InputError(
            f"{folder} was kept by a newer plmlab (format {description['format']}). Upgrade to use it."
        )
    classifier = Classifier.pretrained(Model(name=str(folder)), Format(**description["input"]))
    classifier.head.load_state_dict(load_file(folder / HEAD))
    return classifier.eval(), description["temperature"]
