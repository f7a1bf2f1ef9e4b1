import pytest

from plmlab.data import resolve
from plmlab.errors import InputError

ALIKE = {
    "text,label": ["Item {0} is fine,x", "item  {0} IS fine!,y"],
    "premise,hypothesis,label": ["One {0},Two {0},x", "two {0}.,one {0},y"],
    "question,A,B,answer": ["Is it {0}?,yes,no,A", "is it {0} ?,No,Yes,B"],
    "source,target": ["第{0}课。,Lesson", "第 {0} 课,The lesson"],
    "context,question,answer": ["Text {0}.,Who?,Ann", "text {0},When?,Now"],
}


@pytest.mark.parametrize("header", ALIKE)
def test_rows_that_are_nearly_the_same_stay_on_one_side(write, header):
    rows = "".join(f"{row.format(i)}\n" for row in ALIKE[header] for i in range(50))
    splits = resolve(str(write("a.csv", f"{header}\n{rows}")), profile="quick").load()
    parts = (splits.train, splits.dev, splits.test)
    firsts = [[repr(row).partition("answer")[0] for row in part] for part in parts]
    assert [len(part) for part in parts] == [80, 10, 10]
    assert [len({"".join(filter(str.isdigit, text)) for text in part}) for part in firsts] == [40, 5, 5]


def test_rows_of_a_users_test_file_that_are_in_train_are_counted(write, capsys):
    train = write("train.csv", "text,label\nGood film,x\nकाल,y\n2+3,x\n")
    test = write("test.csv", "text,label\ngood  film!,x\nकील,y\n23,x\n")
    dev = write("dev.csv", "text,label\nAnother,x\n")
    resolve(str(train), dev_file=str(dev), test_file=str(test), profile="quick")
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("test.csv: 1 of 3 test rows are also in train")


@pytest.mark.parametrize(
    ("header", "columns", "language"),
    [
        ("en,zh", {}, "zh"),
        ("Japanese,English", {}, "ja"),
        ("en_US,zh-CN", {}, "zh"),
        ("en,es-AR", {}, "es"),
        ("en,zh", {"source": "zh", "target": "en"}, "en"),
        ("source,text_ko", {"target": "text_ko"}, "ko"),
        ("source,target", {}, ""),
    ],
)
def test_the_header_tells_the_target_language(write, header, columns, language):
    path = write("a.csv", header + "".join(f"\na {i},b {i}" for i in range(5)))
    assert resolve(str(path), columns=columns, profile="quick").target_language == language


def test_a_test_file_in_the_other_direction_is_refused(write):
    train = str(write("train.csv", "de,fr" + "".join(f"\nSatz {i},phrase {i}" for i in range(5))))
    test = str(write("test.csv", "fr,de\noui,ja\n"))
    with pytest.raises(
        InputError, match=r"test\.csv translates fr into de, but the training data de into fr"
    ):
        resolve(train, test_file=test, profile="quick")
    named = resolve(train, test_file=test, columns={"source": "de", "target": "fr"}, profile="quick")
    assert named.load().test[0].source == "ja"


def test_file_endings_and_the_catalogue_tell_it_too(write):
    write("corpus.zh-en.zh", "一\n二\n三\n")
    assert resolve(str(write("corpus.zh-en.en", "a\nb\nc\n")), profile="quick").target_language == "zh"
    named = [("multi30k", ""), ("tatoeba", "ja"), ("squad", ""), ("massive", "zh")]
    found = [resolve(name, subset=subset, profile="smoke").target_language for name, subset in named]
    assert found == ["de", "ja", "", ""]


def test_a_file_that_is_only_tested_on_is_not_said_to_overlap_itself(write, capsys):
    file = str(write("other.csv", "text,label\nGood,x\nBad,y\n"))
    assert len(resolve(file, dev_file=file, test_file=file, profile="quick").load().test) == 2
    assert capsys.readouterr().err.startswith("other.csv is tested on whole, which is fair only if")
