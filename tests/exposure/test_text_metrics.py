import pytest
import sacrebleu

from plmlab.metrics.text import bleu_rows, bleu_signature, bleu_tokenizer, corpus_bleu, distinct_rows, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't stop, Zoe\u0308: 1.5", ["Don", "t", "stop", "Zoë", "1", "5"]),
        ("Поезд уходит в 7.", ["Поезд", "уходит", "в", "7"]),
        ("ट्रेन सात बजे निकलती है।", ["ट्रेन", "सात", "बजे", "निकलती", "है"]),
        ("G12次火车。", ["G12", "次", "火", "车"]),
        ("コーヒーを飲む", ["コ", "ー", "ヒ", "ー", "を", "飲", "む"]),
        ("ที่นี่ดี", ["ที่", "นี่", "ดี"]),
        ("기차가 떠난다.", ["기차가", "떠난다"]),
        (" … ", []),
    ],
)
def test_words_of_any_script(text, expected):
    assert words(text) == expected


def test_words_with_punctuation_are_what_stands_between_spaces():
    german = "„Geht's?“,\u00a0fragt sie –\tum 7.30 Uhr."
    assert words(german, punctuation=True) == german.split()
    assert words("火车, ok。", punctuation=True) == ["火", "车", ",", "ok。"]


@pytest.mark.parametrize(
    ("tokenizer", "reference", "output"),
    [
        ("zh", "G12 次火车七点从北站出发。", "G12 次火车八点从北站出发。"),
        ("char", "電車は七時に北駅を出発します。", "電車は八時に北駅を出発します。"),
        ("char", "รถไฟออกเจ็ดโมง", "รถไฟออกแปดโมง"),
        ("13a", "Поезд уходит с вокзала в семь.", "Поезд уходит с вокзала в восемь."),
        ("13a", "Der Zug nach 北京 fährt heute um sieben Uhr am Nordbahnhof ab.", "Der Zug nach 北京 fährt."),
    ],
)
def test_bleu_follows_the_script_of_the_references(tokenizer, reference, output):
    assert bleu_tokenizer([[reference]]) == tokenizer
    assert f"|tok:{tokenizer}|" in bleu_signature([[reference]])
    assert corpus_bleu(bleu_rows([reference], [[reference]])) == pytest.approx(100)
    expected = sacrebleu.corpus_bleu([output], [[reference]], tokenize=tokenizer).score
    assert 0 < corpus_bleu(bleu_rows([output], [[reference]])) == pytest.approx(expected)


def test_corpus_bleu_and_signature_are_sacrebleus_with_uneven_references():
    outputs = ["The cat sat on a mat.", "It rains, and we stay in.", ""]
    first = ["The cat sat on the mat.", "It is raining, so we stay in.", "Nothing."]
    second = ["A cat sat on a mat today.", None, None]
    references = [[text for text in row if text] for row in zip(first, second, strict=True)]
    metric = sacrebleu.BLEU()
    expected = metric.corpus_score(outputs, [first, second]).score
    assert corpus_bleu(bleu_rows(outputs, references).astype(float)) == pytest.approx(expected)
    assert bleu_signature(references) == metric.get_signature().format()


@pytest.mark.parametrize("references", [["a b", "c d"], [["a b", "c d"]], [["a b"], []]])
def test_references_of_the_wrong_shape_are_refused(references):
    with pytest.raises(ValueError, match="references"):
        bleu_rows(["a b", "c d"], references)


def test_distinct_counts_ngrams_within_sentences():
    assert distinct_rows(["a b a b", "a b", "a"], 2).tolist() == [
        [pytest.approx(5 / 3), 3],
        [1 / 3, 1],
        [0, 0],
    ]
    assert distinct_rows(["火车火车"], 2).tolist() == [[2, 3]]
