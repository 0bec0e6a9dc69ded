"""Missing values and types in text files."""

import datetime

import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same, cli, cli_table
from tables import assert_has

MARKERS = ["NA", "N/A", "#N/A", "NaN", "nan", "NULL", "\\N"]


def test_a_bare_na_is_null_where_text_is_quoted(save):
    rows = '"a","a"\n"a","b"\n"b","b"\n"b",NA\nNA,"a"\nNA,NA\n'
    assert_has(
        lm.summary(save('"truth","prediction"\n' + rows)), n=4, unlabelled=2, macro_f1=7 / 12
    )
    path = save('"","truth","prediction","p"\n"1","NA","NA",1e-3\n"2","NA",NA,NA\n')
    assert lm.confusion_matrix(path).rows() == [("NA", "NA", 1), ("NA", None, 1)]


def test_a_quoted_header_alone_does_not_make_na_null(save):
    with pytest.raises(lm.InputError, match="holds 'NA'"):
        lm.summary(save('"truth","prediction"\nEU,EU\nNA,EU\n'))


@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True)])
def test_a_marker_among_numbers_or_booleans_is_null(save, marker, no, yes):
    rows = [(no, 0.1), (no, 0.4), (yes, 0.35), (yes, 0.8), (marker, marker)]
    path = save("truth,p\n" + "".join(f"{truth},{p}\n" for truth, p in rows))
    assert_has(lm.auc(path, "truth", {yes: "p"}), roc_auc=0.75)


@pytest.mark.parametrize("marker", [*MARKERS, "None"])
def test_a_marker_among_text_must_be_explained(save, marker):
    path = save(f"truth,prediction\na,a\nb,{marker}\n")
    with pytest.raises(lm.InputError, match=r"table\.csv: Column 'prediction' holds .*nulls="):
        lm.summary(path)
    assert_has(lm.summary(lm.files(path, nulls={"prediction": [marker]})), coverage=0.5)
    assert_has(lm.summary(lm.files(path, nulls={"prediction": [""]})), coverage=1, n_labels=3)
    assert_has(lm.summary(path, labels=["a", "b"]), coverage=1)
    with pytest.raises(lm.InputError, match="'prediction' holds"):
        lm.summary(lm.files(path, nulls={"truth": [marker]}))


def test_the_commands_options_explain_a_marker(save):
    path = save("truth,prediction\na,a\nNA,NA\n")
    assert "column in --unlabelled (for the truth) or --no-call" in cli("summary", path).stderr
    assert_has(cli_table("summary", path, "--unlabelled", "NA", "--no-call", "NA"), unlabelled=1)
    assert_has(cli_table("summary", path, "--unlabelled", "", "--no-call", ""), n=2, accuracy=1)


def test_a_marker_among_joined_labels_or_in_one_of_several_models(save):
    path = save("truth,prediction,other,old\na;b,a,a,a\na,NA,a,a\n")
    with pytest.raises(lm.InputError, match="holds 'NA'"):
        lm.multilabel_summary(path, separators=";")
    with pytest.raises(lm.InputError, match="holds 'NA'"):
        lm.summary(path, "other", ["old", "prediction"])
    explained = lm.files(path, nulls={"prediction": ["NA"]})
    assert_has(lm.multilabel_summary(explained, separators=";"), micro_precision=1)
    assert lm.summary(explained, "other", ["old", "prediction"])["coverage"].to_list() == [1, 0.5]


def test_a_true_class_none_and_a_group_na_stay(save):
    path = save("region,fold,truth,prediction\nNA,1,None,None\nEU,NA,a,None\n")
    assert lm.confusion_matrix(path, group_by=["region", "fold"]).rows() == [
        ("EU", None, "a", "None", 1),
        ("NA", 1, "None", "None", 1),
    ]


@pytest.mark.parametrize("rows", ["True,1\nFalse,0", "1,TRUE\n0.0,FALSE", "True,1\n0,False"])
def test_booleans_match_zeros_and_ones(save, rows):
    assert_has(lm.summary(save(f"truth,prediction\n{rows}\n")), accuracy=1, n_labels=2)


def test_empty_text_is_a_row_without_labels(save):
    table = pl.DataFrame(
        {
            "truth": ["a;b", "", None, "b"],
            "prediction": ["a", "a", "a", ""],
            "a": [0.5, 0.9, 0, 0.1],
        }
    )
    path = save(table.write_csv())
    assert_has(found := lm.multilabel_summary(path, separators=";"), n=3, unlabelled=1)
    assert_same(found, lm.multilabel_summary(table, separators=";"))
    assert_has(lm.auc(path, "truth", ["a"], separators=";"), roc_auc=0.5)


def test_the_types_that_expressions_see(save):
    path = save(
        "whole,real,flag,day,time,zoned,code,none\n"
        "1,1,TRUE,2020-01-02,2020-01-02 03:04,2020-01-02T03:04:05+01:00,01,\n"
        "NA,-.5e1,false,NA,2020-01-02T03:04:05.123456789,,2,\n",
        "run=3/table.csv",
    )
    expected = pl.DataFrame(
        {
            "whole": [1, None],
            "real": [1.0, -5.0],
            "flag": [True, False],
            "day": [datetime.date(2020, 1, 2), None],
            "time": [datetime.datetime(2020, 1, 2, 3, 4, *rest) for rest in ((), (5, 123456))],
            "zoned": [datetime.datetime(2020, 1, 2, 2, 4, 5, tzinfo=datetime.UTC), None],
            "code": ["01", "2"],
            "none": pl.Series([None, None]),
            "run": [3, 3],
        }
    )
    source = lm.files(path)
    assert source.schema(["whole", "absent"]) == expected.schema
    assert source.head(expected.columns).equals(expected)


def test_later_rows_may_widen_a_type_but_not_leave_it(save):
    text = "truth,prediction,age\n" + "a,a,1\n" * 20_000
    is_old = pl.col("age") > 1
    assert lm.summary(save(text + "a,a,1.5\n"), group_by=is_old)["n"].to_list() == [20_000, 1]
    with pytest.raises(lm.InputError, match=r"'age' is text, since it holds 'old'.*nulls="):
        lm.summary(path := save(text + "a,a,old\n"), group_by=is_old)
    explained = lm.files(path, nulls={"age": ["old"]})
    assert lm.summary(explained, group_by=is_old)["age"].to_list() == [False, None]


def test_a_marker_in_a_column_that_a_label_is_computed_from(save):
    path, is_a = save("obs,p\na,0.9\nb,0.1\nNA,0.95\n"), pl.col("obs") == "a"
    with pytest.raises(lm.InputError, match="'obs' holds 'NA'"):
        lm.auc(path, is_a, "p")
    assert_has(lm.auc(lm.files(path, nulls={"obs": ["NA"]}), is_a, "p"), roc_auc=1)


def test_nulls_for_a_column_that_is_not_there(save):
    path = save("truth,prediction,other\na,?,?\n")
    assert_has(lm.summary(lm.files(path, nulls={"other": "?", "prediction": "?"})), coverage=0)
    with pytest.raises(lm.InputError, match="nulls= names 'predictions'"):
        lm.summary(lm.files(path, nulls={"predictions": ["?"]}))


def test_renaming_does_not_hide_a_marker(save):
    path, names = save("truth,prediction\na,x\na,NA\n"), save("from,to\nx,a\n", "names.csv")
    assert "holds 'NA'" in cli("summary", path, "--rename", names).stderr
    assert_has(cli_table("summary", path, "--rename", names, "--no-call", "NA"), accuracy=0.5)


def test_empty_text_among_quoted_sets_is_told_apart_by_nulls(tmp_path):
    rows = pl.DataFrame({"truth": ["a|b", None], "prediction": ["a", "b"]})
    rows.write_csv(path := tmp_path / "quoted.csv", quote_style="always")
    with pytest.raises(lm.InputError, match="quotes all its text"):
        lm.multilabel_summary(path, separators="|")
    for marker, expected in (("", (1, 1)), ("NA", (2, 0))):
        found = lm.multilabel_summary(lm.files(path, nulls={"truth": [marker]}), separators="|")
        assert found.select("n", "unlabelled").row(0) == expected
