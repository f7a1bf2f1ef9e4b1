"""`frozen_layers` holds the embeddings and the lowest layers still, and trains the rest."""

import pytest
import torch
from torch import nn

from plmlab.cet import ChoiceRun
from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.finetuning import FineTuning
from plmlab.training.freezing import freeze_lower_layers
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work

DATA = Data(name="obqa", sample=True, train=4, dev=2, test=2)
RECIPE = Recipe(frozen_layers=1, learning_rate=1e-4, batch_size=2)


@pytest.mark.parametrize("model", ["tiny-bert", "tiny-distilbert", "tiny-gpt2", "tiny-llama"])
def test_only_the_upper_layers_and_the_head_change(model, tmp_path):
    classifier = Classifier.pretrained(Model(name=model), Format(kind="each_option"))
    before = {weight: weight.detach().clone() for weight in classifier.parameters()}
    train(FineTuning(classifier, classifier.encode(DATA.load().train)), 4, RECIPE, Work(0, tmp_path))

    def changed(module):
        return [not torch.equal(weight, before[weight]) for weight in module.parameters() if weight.ndim > 1]

    tables = nn.ModuleList(part for part in classifier.modules() if isinstance(part, nn.Embedding))
    assert not any(changed(tables) + changed(classifier.layers[0]))
    assert all(changed(classifier.layers[1]) + changed(classifier.head))


@pytest.mark.parametrize("method", ["cet", "mixout", "recadam", "childtune_d", "r3f", "lora"])
def test_no_method_trains_a_frozen_layer(method, tmp_path):
    run = ChoiceRun(data=DATA, model=Model(name="tiny-bert"), method=method, recipe=RECIPE)
    lower, upper = execute(run, Options(out=tmp_path)).arrays["distance"]
    assert lower == 0 < upper


def test_a_translator_keeps_training_its_decoder():
    model = Model(name="tiny-t5", kind="seq2seq").load()
    freeze_lower_layers(model, 1)
    trained = {name for name, weight in model.named_parameters() if weight.requires_grad}
    assert not any(name.startswith(("shared", "encoder.block.0")) for name in trained)
    assert "decoder.block.0.layer.0.SelfAttention.q.weight" in trained


def test_more_layers_than_the_model_has_are_refused():
    with pytest.raises(InputError, match="only 2 layers"):
        freeze_lower_layers(Model(name="tiny-bert").load(), 3)
