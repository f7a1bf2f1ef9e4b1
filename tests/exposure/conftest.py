import pytest
import torch

from plmlab.data import Data
from plmlab.exposure.translator import Translator
from plmlab.models.source import Model


@pytest.fixture(params=["tiny-t5", "tiny-marian"])
def translator(request):
    source = Model(name=request.param, kind="seq2seq")
    model = source.load()
    # As initialised, a tied model only repeats its input, and a test could not tell positions apart.
    torch.manual_seed(0)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 2 and "positions" not in name:
                weight.normal_(
                    std=1 if "shared" in name else 0.3 if "fc" in name or "Dense" in name else 0.15
                )
    return Translator(model, source.tokenizer(), max_length=64, precision="float32")


@pytest.fixture
def corpus(translator):
    return translator.encode(Data(name="koran", sample=True).load().train[:4])


@pytest.fixture
def pairs(corpus):
    return corpus.pairs
