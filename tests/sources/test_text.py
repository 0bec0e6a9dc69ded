import bz2
import gzip
import json

import polars as pl
import pyarrow as pa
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
    "zstd.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "bzip.tsv.bz2": bz2.compress(CLEAN.replace(",", "\t").encode()),
    "two members.csv.gz": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "wrapped title.csv": '"Predictions,\nrun 2",,\n' + CLEAN,
    "wrapped header.csv": '"Protein\r\nID";' + CLEAN.replace(",", ";").replace("\n", "\nP;", 4),
    "trailing separator on rows.csv": "id,"
    + CLEAN.replace("\n", ",\nP,").replace(",\n", "\n", 1)[:-2],
    "inches.csv": CLEAN.replace("\n", ',5" disk\n').replace('5" disk', "note", 1),
    "pretty.json": json.dumps(TABLE.to_dicts(), indent=2),
    "one after another.json": "\ufeff"
    + "".join(json.dumps(row, indent=2) for row in TABLE.to_dicts()),
    "lines.jsonl": TABLE.write_ndjson(),
    "lines.ndjson.gz": gzip.compress(TABLE.write_ndjson().encode()),
    "end to end.json": TABLE.write_ndjson().replace("\n", ""),
    "joined files.jsonl": TABLE.write_ndjson()
    .replace("\n", "", 2)
    .replace("}{", "}\r\n\n", 1)
    .replace("\n\n", "\n\n{"),
    "cut emoji.jsonl": "".join(
        json.dumps({"a": "\ud83d", "b": "\\\udc00😀", **row}) + "\n" for row in TABLE.to_dicts()
    ),
    "fields of no type.jsonl": "".join(
        json.dumps({"x": x, **row}) + "\n"
        for x, row in zip([1, [1], {}, True], TABLE.to_dicts(), strict=True)
    ),
    "array.json": TABLE.write_json(),
}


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
        ("truth,prediction,score\na,a,1\nTotal,,\n", "t.csv", "totals row"),
        (CLEAN + "Total,4,2.25\n", "t.csv", "totals row"),
        (CLEAN + "\nSource: lab,,\n", "t.csv", "a note"),
        (CLEAN + ",,\nMeasured in May,,\nby the lab,,\n", "t.csv", "a note"),
        (CLEAN + "Source: lab,,\n", "t.csv", "a note"),
        (CLEAN + "\ufeffscore,prediction,truth\n", "t.csv", "header occurs again"),
        ('truth,prediction,score,note\na,a,1,"open\nb,b,1,x\nc,c,1,"x"\n', "t.csv", "Line 2"),
        ("id,truth,prediction,score\nP1,a,a,1,2\nP2,a,b,1,2\n", "t.csv", "Line 2"),
        ("id,truth,prediction,score\n1,a,a,1,\n2,a,b,1,\n", "t.csv", "Line 2"),
        (TABLE.write_json()[:-1], "t.json", "cut short"),
        (TABLE.to_pandas().to_json(), "t.json", 'orient="records"'),
        (TABLE.to_pandas().to_json(orient="split"), "t.json", 'orient="records"'),
        (TABLE.to_pandas().to_json(orient="index"), "t.json", 'orient="records"'),
        (TABLE.to_pandas().to_json(orient="values"), "t.json", 'orient="records"'),
        (json.dumps(TABLE.to_dict(as_series=False)), "t.json", 'orient="records"'),
        (
            json.dumps({"run": 1, **TABLE.to_dict(as_series=False)}, indent=1),
            "t.json",
            "whole table",
        ),
        (TABLE.write_ndjson() + "[1]\n" + TABLE.write_ndjson(), "t.jsonl", r"malformed.*'\[1\]'"),
        (TABLE.write_json() + "x", "t.json", "cut short"),
        (
            "truth,prediction,score\nactual label,model output,\n0,1,1\n1,1,1\n",
            "t.csv",
            "like units",
        ),
        (CLEAN.replace("\n", "\n,,%\n", 1), "t.csv", "like units"),
        (CLEAN + "Total,Total,10\n", "t.csv", "totals row"),
        ("truth,prediction,score\na,a,1\nTotal,,1\nb,b,2\nTotal,,2\n", "t.csv", "totals row"),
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


def test_a_wrapped_header_loses_no_row(save):
    assert_has(
        lm.summary(save('"Protein\nID",truth,prediction\n1,a,b\n2,a,a\n')), n=2, accuracy=0.5
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [64, 101])
def test_records_and_line_numbers_hold_across_batches(save, monkeypatch, size, end):
    monkeypatch.setattr("loc_metrics.sources.formats.text.BATCH_BYTES", size)
    note = '"' + "x,y,z\n" * 30 + '"""'
    text = "truth,prediction,note\n" + f"a,a,\na,b,{note}\n" * 20
    assert lm.confusion_matrix(save(text.replace("\n", end))).rows() == [
        ("a", "a", 20),
        ("a", "b", 20),
    ]
    with pytest.raises(lm.InputError, match="Line 642 "):
        lm.summary(save((text + "a,b\n").replace("\n", end)))


@pytest.mark.parametrize(
    "text",
    [
        '"truth"\t"prediction"\t"note"\n"1"\t"a"\t"a"\t\n"2"\t"b"\t"b"\t\n',
        '"truth","prediction"\n"P1","a","a"\n"P2","b","b"\n',
        "truth,prediction,note\n1,a,a,\n2,b,b,\n",
        '"truth","prediction","note"\n"P1","a","a",\n"P2","b","b",\n',
    ],
)
def test_the_first_field_of_rs_write_table_is_the_rows_name(save, text):
    assert lm.confusion_matrix(save(text)).rows() == [("a", "a", 1), ("b", "b", 1)]


def test_sparks_escape(save):
    path = save('truth,prediction\n"5\\" a,b","5\\" a,b"\nC:\\a,"\\\\\\""\n')
    with pytest.raises(lm.InputError, match=r"Line 2 .*escape="):
        lm.summary(path)
    expected = [('5" a,b', '5" a,b', 1), ("C:\\a", '\\"', 1)]
    assert lm.confusion_matrix(lm.files(path, escape="\\")).rows() == expected
    assert cli_table("confusion-matrix", path, "--escape", "\\").rows() == expected


def test_sparks_json_omits_nulls_and_has_empty_parts(save, tmp_path):
    save("", "part-0.json")
    save('{"truth":"a"}\n', "part-1.json")
    save('{"truth":"a","prediction":"a"}\n{"prediction":"a"}\n', "part-2.json")
    assert_has(lm.summary(tmp_path), n=2, unlabelled=1, coverage=0.5)
    save('{"truth":"a","pred":"a"}\n', "part-3.json")
    with pytest.raises(lm.InputError, match=r"part-3.*no column 'prediction'"):
        lm.summary(tmp_path)


def test_a_bare_nan_in_json_is_null(save):
    rows = [{"truth": "NaN", "prediction": value} for value in ("NaN", float("nan"))]
    assert lm.confusion_matrix(save(json.dumps(rows), "t.json")).rows() == [
        ("NaN", "NaN", 1),
        ("NaN", None, 1),
    ]


def test_json_numbers_that_are_not_finite_and_text_that_spells_them(save):
    groups = [float("nan"), float("inf"), -float("inf"), 0.5, None]
    rows = [{"g": g, "truth": '\\":NaN,}{', "prediction": "Infinity"} for g in groups]
    found = lm.files(save(json.dumps(rows), "t.json")).read(["g", "truth", "prediction"])
    assert found.equals(pl.DataFrame(rows))


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        (1, 1.5, [1.0, 1.5]),
        (None, "01", [None, "01"]),
        (1, "x", ["1", "x"]),
        (1, 2**63, [1, 2**63]),
        ("2024-03-03", "2024-03-03T00:00:00", ["2024-03-03", "2024-03-03T00:00:00"]),
        ([0, 1], [0.4, 0.6], [[0, 1], [0.4, 0.6]]),
        ({"a": 1}, {"b": 1}, [{"a": 1, "b": None}, {"a": None, "b": 1}]),
    ],
)
def test_a_late_json_value_widens_its_column(save, early, late, expected):
    lines = [json.dumps({"x": value}) for value in [early] * 300 + [late]]
    found = lm.files(save("\n".join(lines), "t.jsonl")).read([], others=True)
    assert found["x"].tail(2).to_list() == expected


@pytest.mark.parametrize(
    ("name", "form"), [("t.jsonl", "{}"), ("part-0.json", "{}"), ("t.json", "[{}]")]
)
def test_one_row_of_label_sets_in_json(save, name, form):
    row = json.dumps({"truth": ["a", "b"], "prediction": ["b", "a"]})
    assert_has(lm.multilabel_summary(save(form.format(row), name)), n=1, exact_match=1)


@pytest.mark.parametrize("separator", ",;\t")
def test_a_file_with_no_header_and_an_unknown_ending(save, separator):
    path = save(CLEAN.partition("\n")[2].replace(",", separator), "t.csv.out")
    found = lm.coverage_curve(lm.files(path, columns=TABLE.columns, format="csv"))
    assert_same(found, lm.coverage_curve(TABLE))


@pytest.mark.parametrize(
    ("text", "name", "columns", "message"),
    [
        (CLEAN, "t.csv", TABLE.columns, "like units or a heading"),
        ("truth,prediction\na,a\n", "t.csv", ["truth", "prediction"], "Leave out columns="),
        ("y,call\n0,1\n1,1\n", "t.csv", ["truth", "prediction"], "like units or a heading"),
        ("1,a,a\n2,a,b\n", "t.csv", ["truth", "prediction"], "2 names, but .* 3 fields"),
        ("a,a\n", "t.out", ["truth", "prediction"], "format="),
        ("a,a\n", "t.csv", ["truth", "truth"], "more than once"),
        ("a,a\n", "t.csv", {"truth", "prediction"}, "takes a list"),
    ],
)
def test_columns_that_do_not_fit_the_file(save, text, name, columns, message):
    with pytest.raises(lm.InputError, match=message):
        lm.summary(lm.files(save(text, name), columns=columns))


@pytest.mark.parametrize(
    ("rows", "n"),
    [
        ("Total,a,1\na,a,1\nTotal,,1", 3),
        ("Total,Total,1\na,a,1\nTotal,Total,1", 3),
        ("x,x,1\n1,1,1\n2,2,1", 3),
        ("1,x,\n1,1,1\n2,2,1", 3),
    ],
)
def test_first_and_last_rows_that_are_data(save, rows, n):
    assert_has(lm.summary(save(f"truth,prediction,score\n{rows}\n")), n=n)


def test_json_text_under_the_options_for_labels(save):
    rows = TABLE.cast(pl.String).with_columns(tags=pl.concat_list("truth"), g=pl.lit("x"))
    path = save(rows.write_ndjson(), "t.jsonl")
    flags = [
        "--no-call",
        "Na",
        "--where",
        "g = 'x' AND list_contains(tags, truth)",
        "--group-by",
        "g",
    ]
    assert_has(cli_table("summary", path, *flags), n=4, coverage=0.5)
    assert_has(
        lm.summary(path, pl.col("truth") == "01", scores="score", threshold=0.3), accuracy=0.5
    )


def test_a_json_field_that_turns_into_text_in_a_later_batch_is_named(save, monkeypatch):
    monkeypatch.setattr("loc_metrics.sources.formats.text.BATCH_BYTES", 100)
    rows = [{"truth": 1, "prediction": value} for value in [1] * 20 + ["other"]]
    with pytest.raises(lm.InputError, match="'prediction' holds text in some records"):
        lm.summary(save("\n".join(map(json.dumps, rows)), "t.jsonl"))


def test_json_across_batches(save, monkeypatch):
    monkeypatch.setattr("loc_metrics.sources.formats.text.BATCH_BYTES", 50)
    rows = [{"truth": "a}"}] * 20 + [{"truth": "a}", "prediction": "a}", "x": [{"y": "]"}]}] * 20
    assert_has(lm.summary(save(json.dumps(rows), "t.json")), n=40, accuracy=0.5)


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"escape": ""}, {"encoding": "x"}, {"nulls": ["NA"]}, {"format": "xls"}],
)
def test_mistaken_options(save, options):
    with pytest.raises(lm.InputError, match=f"{next(iter(options))}="):
        lm.files(save(CLEAN), **options)


@pytest.mark.parametrize(
    ("last", "message"),
    [("Total,,120", "totals row"), ("a,NULL,2", "holds 'NULL'"), ("truth,prediction,n", "again")],
)
def test_counts_from_elsewhere_are_checked_like_any_table(save, last, message):
    with pytest.raises(lm.InputError, match=message):
        lm.summary(save(f"truth,prediction,n\na,a,1\n{last}\n"), weight="n")


def test_a_last_abstention_after_a_blank_row_is_data(save):
    assert_has(lm.summary(save("truth,prediction\na,a\nb,b\n,\na,\n")), n=3, coverage=2 / 3)
