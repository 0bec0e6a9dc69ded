import gzip

import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same, cli, cli_table
from tables import assert_has

CLEAN = "truth,prediction,score\n01,01,0.5\nNa,None,0.25\nNone,,\né,Na,1.5\n"
TABLE = pl.DataFrame(
    {
        "truth": ["01", "Na", "None", "é"],
        "prediction": ["01", "None", None, "Na"],
        "score": [0.5, 0.25, None, 1.5],
    }
)
FORMS = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "tabs.txt": CLEAN.replace(",", "\t"),
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "mixed line ends.csv": CLEAN.replace("\n", "\r\n", 2),
    "no final newline.csv": CLEAN.rstrip(),
    "blank rows.csv": "\n" + CLEAN.replace("\n", "\n\n   \n,,\n"),
    "title.csv": "Predictions, run 2\n\n" + CLEAN,
    "padded title.csv": 'The "truth" so far,,\n,,\n' + CLEAN,
    "excel.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces.csv": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quoted.csv": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted after spaces.csv": "".join(
        '"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()
    ),
    "CAPITALS [1].CSV": CLEAN.replace("truth,prediction", "Truth,PREDICTION"),
    "trailing separator.csv": CLEAN.replace("\n", ",\n"),
    "notes.csv": CLEAN.replace("\n", ',"two\nlines; and, more"\n').replace(
        '"two\nlines; and, more"', "note", 1
    ),
    "decomposed.csv": CLEAN.replace("é", "e\u0301"),
    "quoted numbers.jsonl": TABLE.cast(pl.String).write_ndjson(),
    "gzip.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": TABLE.write_ndjson(),
    "lines.ndjson.gz": gzip.compress(TABLE.write_ndjson().encode()),
    "array.json": TABLE.write_json(),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", list(FORMS))
def test_forms_give_the_clean_result(save, name):
    for function in (lm.confusion_matrix, lm.coverage_curve):
        assert_same(function(save(FORMS[name], name)), function(TABLE))


@pytest.mark.parametrize(
    ("content", "mend"),
    [
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (CLEAN.replace(",", "|"), ["--separator", "|"]),
        (CLEAN.replace(",", ";").replace(".", ","), ["--decimal-comma"]),
    ],
)
def test_a_message_names_the_option_that_mends_it(save, content, mend):
    result = cli("coverage-curve", save(content))
    assert result.exit_code == 1
    assert mend[0] in result.stderr
    assert "table.csv" in result.stderr
    assert_same(cli_table("coverage-curve", save(content), *mend), lm.coverage_curve(TABLE))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN + "a,b\n", "t.csv", "Line 6"),
        ("Title\n" + CLEAN + "a,b,1,2\na,b,1\n", "t.csv", "Line 7"),
        (CLEAN + "a,a,1\n" * 50_000 + "a\n", "t.csv", "Line 50006"),
        ('truth,prediction,score,note\na,a,1,"open\nb,b,1,x\n', "t.csv", "Line 2"),
        (CLEAN + "a,a,high\n", "t.csv", "'score' holds 'high'"),
        (CLEAN + CLEAN, "t.csv", "header"),
        ("truth,truth,prediction,score\n", "t.csv", "more than once"),
        ("Title\nobs,pred,score\n", "t.csv", "no column 'truth'. The columns are 'obs', 'pred'"),
        (CLEAN + "Total,,2.25\n\n", "t.csv", "totals row"),
        (CLEAN.replace(",", ";") + ';"Grand Total";2\r\n', "t.csv", "totals row"),
        (
            ("truth,prediction,score\n" + "a,a,1\n" * 50_000 + "é,a,1").encode("cp1252"),
            "t.csv",
            "encoding=",
        ),
        ("", "t.csv", "empty"),
        ("", "t.jsonl", "empty"),
        (gzip.compress(CLEAN.encode() * 50)[:-12], "t.csv.gz", "damaged"),
        (TABLE.write_ndjson()[:-9], "t.jsonl", "(?i)malformed"),
        ('{"truth": "a"}\n', "t.jsonl", "no column 'prediction'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_no_row_is_dropped_silently(save, content, name, message):
    with pytest.raises(lm.InputError, match=message) as raised:
        lm.coverage_curve(save(content, name))
    assert name in str(raised.value)


def test_many_files_in_mixed_forms(save, tmp_path):
    for copy in range(4):
        for name, content in FORMS.items():
            save(content, f"{name.partition('.')[0]} {copy}.{name.partition('.')[2]}")
    table = pl.concat([TABLE] * 4 * len(FORMS))
    for function in (lm.confusion_matrix, lm.coverage_curve):
        assert_same(function(tmp_path), function(table))


@pytest.mark.parametrize("fault", ["a,b\n", CLEAN, "Total,,3\n", "a,a,high\n"])
def test_the_faulty_one_of_many_files_is_named(save, tmp_path, fault):
    for number in range(80):
        save(CLEAN + fault * (number == 42), f"{number}.csv")
    with pytest.raises(lm.InputError, match=r"42\.csv"):
        lm.coverage_curve(tmp_path)


@pytest.mark.parametrize("name", ["back\\slash.csv", "a*?.csv", "it's {1,2}.csv", "a=b.csv"])
def test_awkward_names_and_a_file_given_many_times(save, name):
    save("truth,prediction\nother,other\n", "abc.csv")
    found = lm.confusion_matrix([save(CLEAN, name)] * 64)
    assert_same(found, lm.confusion_matrix(TABLE))


def test_a_point_is_refused_among_decimal_commas(save):
    with pytest.raises(lm.InputError, match=r"1\.234"):
        lm.coverage_curve(lm.files(save("truth;prediction;score\na;a;1.234\n"), decimal_comma=True))


def test_a_csv_from_pandas(save):
    from engines import sql

    path = str(save("truth,prediction\n1,1.0\n2,\n"))
    for result in (lm.summary(path), sql("summary", path), cli_table("summary", path)):
        assert_has(result, accuracy=0.5, coverage=0.5)
    assert lm.per_class(path)["label"].to_list() == [1, 2]


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ("10,10\n9,-1", [-1, 9, 10]),
        ("1,1\n2,x", ["1", "2", "x"]),
        ("01,01\n1,1", ["01", "1"]),
        ("1.1,1.1\n1.10,1.10", ["1.1", "1.10"]),
        ("TRUE,true\nFalse,", [False, True]),
        ("#a,#a\n'b,'b", ["#a", "'b"]),
        ("'=a,'=a", ["'=a"]),
        ("Total,\na,a", ["Total", "a"]),
    ],
)
def test_labels_stay_as_typed(save, rows, labels):
    assert lm.per_class(save(f"truth,prediction\n{rows}\n"))["label"].to_list() == labels


def test_counts_from_elsewhere_have_their_accents_composed(save):
    path = save("truth,prediction,n\né,e\u0301,2\ne\u0301,é,1\n")
    assert lm.per_class(path, weight="n").select("label", "tp").rows() == [("é", 3)]


def test_types_are_judged_over_all_files(save):
    paths = [
        save("g,truth,prediction\n1,1,1\n", "a.csv"),
        save("prediction,truth,g\nx,x,01\n", "b.csv"),
    ]
    assert lm.per_class(paths, group_by="g").select("g", "label").rows() == [
        ("01", "x"),
        ("1", "1"),
    ]


def test_scores_given_as_labels(save):
    with pytest.raises(lm.InputError, match=r"holds 0\.9"):
        lm.summary(save("truth,prediction\n1,0.9\n"))


def test_json_keeps_labels_and_lists(save):
    path = save(
        '{"truth": " 1", "prediction": "2020-01-01", "a": ["x"], "b": []}\n{"truth": "2"}\n',
        "t.jsonl",
    )
    assert lm.per_class(path)["label"].to_list() == [" 1", "2", "2020-01-01"]
    assert_has(lm.multilabel_summary(path, "a", "b"), n=1, unlabelled=1, micro_recall=0)


def test_no_call(save):
    path = save("truth,prediction,score\n1,1,0\n2,NA,NA\n2,-1.0,0\nNA,2,1\n".replace("NA,2", "2,0"))
    flags = ["--no-call", "NA", "--no-call", "-1", "--no-call", "0"]
    assert_has(cli_table("coverage-curve", path, *flags), threshold=0, coverage=0.25)
    pl.DataFrame({"truth": [1, 2], "prediction": [1, -1]}).write_parquet(
        path := path.with_suffix(".parquet")
    )
    assert_has(cli_table("summary", path, *flags), coverage=0.5)
