"""The data sets that the studies use: their files, where those come from, and how they are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from plmlab.data import publishers
from plmlab.data.examples import SPLITS, Splits, Task
from plmlab.errors import InputError, unknown


@dataclass(frozen=True)
class Copy:
    """One layout of a set's files. `{}` in a name stands for the language's code."""

    files: tuple[str, ...]
    codes: Mapping[str, str] = field(default_factory=dict)
    """The language codes that differ from ours."""
    repository: str = ""
    """The Hub data set, for a copy that comes from there. Its files lie in the set's subfolder `hub`."""
    revision: str = ""
    """Without one, the newest is taken and recorded, and `files` are patterns."""

    def names(self, subset: str) -> list[str]:
        return [name.format(self.codes.get(subset, subset)) for name in self.files]


@dataclass(frozen=True)
class Entry:
    task: Task
    read: Callable[..., Splits[Any]]
    """Takes the files of any of the copies."""
    copies: tuple[Copy, ...]
    """In order of preference."""
    sample: str
    """The file of the built-in sample that stands in for it."""
    published: int = 0
    """Examples over the three splits in a complete copy, where that is known."""
    splits: tuple[str, ...] = SPLITS
    subsets: tuple[str, ...] = ()
    folder: str = ""
    """Where that is not the set's name."""
    avoids: str = ""
    """The set whose test sentences must not be trained on."""


def _local(*files: str, codes: Mapping[str, str] | None = None) -> Copy:
    return Copy(files, codes or {})


def _english_german(*stems: str) -> tuple[Copy]:
    return (Copy(tuple(f"{stem}.{language}" for stem in stems for language in ("en", "de"))),)


def _parquet(repository: str, folder: str, *splits: str) -> Copy:
    files = (f"{folder}/{split}-00000-of-00001.parquet" for split in splits or HUB_SPLITS)
    return Copy(tuple(files), repository=repository, revision=REVISIONS[repository])


def _arc(part: str, published: int) -> Entry:
    local = _local(*(f"ARC-{part}-{split.title()}.jsonl" for split in SPLITS))
    copies = (_parquet("allenai/ai2_arc", f"ARC-{part}"), local)
    return Entry("choice", publishers.questions, copies, "questions", published)


HUB_SPLITS = ("train", "validation", "test")
HELD_OUT = ("dev", "test")
REVISIONS = {
    "allenai/ai2_arc": "210d026faf9955653af8916fad021475a3f00453",
    "allenai/openbookqa": "388097ea7776314e93a529163e0fea805b8a6454",
    "allenai/swag": "dc48148372b3853a9c7bae7bb06c161b46d8364a",
    "facebook/xnli": "b8dd5d7af51114dbda02c0e3f6133f332186418e",
    "mteb/amazon_massive_intent": "940fd47a81eaa7f2cc7b129674d945d618ac38c2",
    "nyu-mll/glue": "bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c",
    "stanfordnlp/snli": "cdb5c3d5eed6ead6e5a341c8e56e669bb666725b",
    "tau/commonsense_qa": "94630fe30dad47192a8546eb75f094926d47e155",
}
TATOEBA = {"zh": "cmn", "ja": "jpn", "ar": "ara", "es": "spa", "yue": "yue"}
NTREX = {**TATOEBA, "zh": "zho-CN", "ar": "arb"}
MASSIVE = {"en": "en-US", "zh": "zh-CN", "ja": "ja-JP", "ar": "ar-SA", "es": "es-ES"}
HOME_ASSISTANT = {"en": "en", "zh": "zh-CN", "ar": "ar", "es": "es", "yue": "zh-HK"}

# fmt: off
CATALOGUE: dict[str, Entry] = {
    "csqa": Entry(
        "choice", publishers.csqa,
        (_parquet("tau/commonsense_qa", "data", "train", "validation"),
         _local("train_rand_split.jsonl", "dev_rand_split.jsonl")),
        "questions", 9_741 + 1_221),
    "obqa": Entry(
        "choice", publishers.questions,
        (_parquet("allenai/openbookqa", "main"), _local("train.jsonl", "dev.jsonl", "test.jsonl")),
        "questions", 4_957 + 500 + 500),
    "obqa_facts": Entry(
        "label", publishers.facts,
        (_local("openbook.txt"), _parquet("allenai/openbookqa", "additional")),
        "facts", splits=("test",), folder="obqa"),
    "arc_easy": _arc("Easy", 2_251 + 570 + 2_376),
    "arc_challenge": _arc("Challenge", 1_119 + 299 + 1_172),
    "swag": Entry(
        "choice", publishers.swag,
        (_parquet("allenai/swag", "regular", "train", "validation"),
         _local("swag_train_fewshot.jsonl", "swag_val_subset.jsonl")),
        "endings", 73_546 + 20_006),
    "hellaswag": Entry(
        "choice", publishers.hellaswag,
        (Copy(("data/validation*.parquet",), repository="Rowan/hellaswag"),
         _local("hellaswag_val_activitynet.jsonl")),
        "endings_howto", 10_042, HELD_OUT),
    "snli": Entry(
        "label", publishers.snli,
        (_parquet("stanfordnlp/snli", "plain_text", "train", "validation"),
         _local("snli_1.0_train.jsonl", "snli_1.0_dev.jsonl"),
         _local("snli_train_subset.jsonl", "snli_1.0_dev.jsonl")),
        "inference", 549_367 + 9_842),
    "mnli": Entry(
        "label", publishers.mnli,
        (_parquet("nyu-mll/glue", "mnli", "validation_matched"), _local("mnli_dev_matched.jsonl")),
        "inference_formal", 9_815, HELD_OUT),
    "qqp": Entry(
        "label", publishers.qqp,
        (_parquet("nyu-mll/glue", "qqp", "train", "validation"), _local("qqp_train.tsv", "qqp_eval.tsv")),
        "paraphrase", 363_846 + 40_430),
    "mrpc": Entry(
        "label", publishers.mrpc, (_local("msr_paraphrase_train.txt", "msr_paraphrase_test.txt"),),
        "paraphrase_news", 4_076 + 1_725),
    "twitterppdb": Entry(
        "label", publishers.twitterppdb,
        (_local("Twitter_URL_Corpus_test.txt"),
         Copy(("*test*",), repository="mteb/twitterurlcorpus-pairclassification")),
        "paraphrase_news", splits=HELD_OUT),
    "xnli": Entry(
        "label", publishers.xnli, (_parquet("facebook/xnli", "{}", "validation"), _local("dev-{}.tsv")),
        "inference_languages", 2_490, ("test",), ("en", "zh", "ar", "es")),
    "multi30k": Entry(
        "parallel", publishers.translation, _english_german("train", "val", "test_2016_flickr"),
        "captions", 29_000 + 1_014 + 1_000),
    "koran": Entry(
        "parallel", publishers.translation, _english_german("koran.train", "koran.dev", "koran.test"),
        "sayings", 17_982 + 2_000 + 2_000),
    "law": Entry("parallel", publishers.law, _english_german("law.dev", "law.test"), "rules", 2_000 + 2_000),
    "wmt_news": Entry(
        "parallel", publishers.wmt_news, _english_german("newstest2013", "newstest2014", "newstest2016"),
        "news", 3_000 + 3_003 + 2_999),
    "squad": Entry(
        "parallel", publishers.squad,
        (_local("dev-v1.1.json"), Copy(("*validation*.parquet",), repository="rajpurkar/squad")),
        "articles", 10_570),
    "dialogsum": Entry(
        "parallel", publishers.dialogsum,
        (_local(*(f"dialogsum.{split}.jsonl" for split in SPLITS)),
         Copy(tuple(f"*{split}*" for split in HUB_SPLITS), repository="knkarthick/dialogsum")),
        "dialogues", 12_460 + 500 + 500),
    "e2e": Entry(
        "parallel", publishers.e2e, (_local("trainset.csv", "devset.csv", "testset_w_refs.csv"),),
        "restaurants", 42_061 + 547 + 630),
    "massive": Entry(
        "label", publishers.massive,
        (Copy(tuple(f"{split}/{{}}.json.gz" for split in HUB_SPLITS), {"zh": "zh-CN"},
              "mteb/amazon_massive_intent", REVISIONS["mteb/amazon_massive_intent"]),
         _local("{}.jsonl", codes=MASSIVE)),
        "intents", 11_514 + 2_033 + 2_974, subsets=tuple(MASSIVE)),
    "ha_intents": Entry(
        "label", publishers.ha_intents,
        (_local("{}.jsonl", *(f"{code}.jsonl" for code in HOME_ASSISTANT.values()), codes=HOME_ASSISTANT),),
        "intents_home", splits=("train", "dev"), subsets=tuple(HOME_ASSISTANT)),
    "tatoeba": Entry(
        "parallel", publishers.aligned_test,
        (_local("tatoeba.{0}-eng.eng", "tatoeba.{0}-eng.{0}", codes=TATOEBA),),
        "sentences_test", 1_000, ("test",), tuple(TATOEBA)),
    "tatoeba_train": Entry(
        "parallel", publishers.tatoeba_train, (_local("eng-{}.tsv", codes=TATOEBA),),
        "sentences", splits=("train",), subsets=tuple(TATOEBA), avoids="tatoeba"),
    "ntrex": Entry(
        "parallel", publishers.aligned_test,
        (_local("newstest2019-src.eng.txt", "newstest2019-ref.{}.txt", codes=NTREX),),
        "sentences_news", 1_997, ("test",), tuple(NTREX)),
}
# fmt: on


def find_entry(name: str, subset: str) -> Entry:
    if name not in CATALOGUE:
        raise unknown("data set", name, CATALOGUE)
    entry = CATALOGUE[name]
    if subset and not entry.subsets:
        raise InputError(f"{name} has no subsets, so it can't be given the language {subset!r}.")
    if entry.subsets and subset not in entry.subsets:
        raise unknown(f"language of {name}", subset, entry.subsets)
    return entry


def label_of(name: str, subset: str) -> str:
    return f"{name}/{subset}" if subset else name
