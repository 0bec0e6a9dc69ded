import gzip
import zipfile

import pytest

import loc_metrics as lm
from engines import assert_same, cli, cli_table
from tables import annotations

OBO = """format-version: 1.4
default-namespace: main
! a comment

[Term] ! the root
id: X:1
name: root ! of all
def: "It has a ! and a {brace}, and goes \\
on" []
is_obsolete: false

[Term]
id: X:2 ! two
alt_id: X:20
is_a: X:1 {source="a ! b"} ! root
relationship: regulates X:3
intersection_of: X:3

[Typedef]
id: part_of
is_a: X:1

[Term]
id: X:3
relationship: part_of X:20{cardinality="1"}
is_a: Y:1
is_a: missing:1

[Term]
id: Y:1
namespace: other

[Term]
id: X:4
is_obsolete: true
replaced_by: X:5

[Term]
id: X:5
is_obsolete: true
replaced_by: X:3

[Term]
id: X:6
is_a: X:1
is_obsolete: true
consider: X:1
"""
SAVINGS = {
    "plain": ("", str.encode),
    "crlf with a BOM": ("", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
    "gzip": (".gz", lambda text: gzip.compress(text.encode())),
    "no final newline": ("", lambda text: text.rstrip("\n").encode()),
}


@pytest.fixture(params=list(SAVINGS))
def save(request, tmp_path):
    ending, encode = SAVINGS[request.param]

    def write(name, text):
        path = tmp_path / (name + ending)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encode(text))
        return path

    return write


def gaf_line(protein, qualifier, evidence):
    return (
        "\t".join(["DB", protein, "name", qualifier, "X:2", "ref", evidence, *["x"] * 8, "", ""])
        + "\n"
    )


def test_obo(save):
    assert lm.read_obo(save("go.obo", OBO)).drop("name").rows() == [
        ("X:1", None, "main", "X:1"),
        ("X:2", "X:1", "main", "X:2"),
        ("X:20", None, "main", "X:2"),
        ("X:3", "X:2", "main", "X:3"),
        ("X:4", None, "main", "X:3"),
        ("X:5", None, "main", "X:3"),
        ("X:6", None, None, None),
        ("Y:1", None, "other", "Y:1"),
    ]


def test_obo_names(save):
    names = ["nucleus", "2':3' cycle {x} \\! a\\Wb", 'cell wall {source="x"} ! a comment', ""]
    text = "".join(
        f"[Term]\nid: {n}\nalt_id: old{n}\nname: {name}\n" for n, name in enumerate(names)
    )
    found = lm.read_obo(save("go.obo", text))["name"].to_list()
    assert found == ["nucleus", "2':3' cycle {x} ! a b", "cell wall", "", *[None] * 4]


def test_gaf(save):
    rows = [
        ("A", "enables", "IDA"),
        ("B", "NOT|enables", "IDA"),
        ("C", "", "IEA"),
        ("D", "NOT", "EXP"),
        ("E", "", "HTP"),
    ]
    path = save("a.gaf", "!gaf-version: 2.2\n" + "".join(gaf_line(*row) for row in rows))
    for evidence, proteins in ((None, "AE"), (["IEA"], "C"), ("all", "ACE")):
        assert lm.read_annotations(path, evidence=evidence)["protein"].to_list() == list(proteins)


@pytest.mark.parametrize(
    "text",
    [
        "P\tA\t0.5\nQ\tB\t1\n",
        "AUTHOR Team 1\nMODEL 1\nKEYWORDS sequence, alignment.\nACCURACY 1 PR=0.5; RC=0.5\nP A  0.50\n\n Q B 1.00\nEND\n",
        "protein\tterm\tscore\nP \t A\t5e-1\nQ\tB\t1\n",
        "EntryID\tterm\tconfidence\n# a note\nP\tA\t.5\textra\nQ\tB\t1\n",
        '"P"\t"A"\t"0.5"\n"Q"\t"B"\t1\n',
        "P\tA \t 0.5\nQ\tB\t1\t\n",
        "AUTHOR\tTeam\nMODEL 1\t\nP A\t0.5\nQ\tB 1\nEND\t\t\n",
        "AUTHOR T\nMODEL 1\nP A 0.5\nEND\nAUTHOR T\nMODEL 1\nQ B 1\nEND\n",
    ],
)
def test_predictions(save, text):
    assert_same(lm.read_predictions(save("p.txt", text)), annotations("P:A:0.5 Q:B:1"))


def test_two_columns_keep_spaces_and_spelling(save):
    assert lm.read_annotations(save("t.tsv", "007\tCell membrane\tC\nNA\tA\n")).rows() == [
        ("007", "Cell membrane"),
        ("NA", "A"),
    ]


def test_a_folder_gives_a_model_for_each_file(save, tmp_path):
    for name in ("in/b.tsv", "in/a.v1.txt", "in/c.csv"):
        save(name, "protein,term,score\nP,A,1\n" if name.endswith("csv") else "P\tA\t1\n")
    assert lm.read_predictions(tmp_path / "in")["model"].to_list() == ["a.v1", "b", "c"]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (lm.read_obo, "[Term]\nid: A\n\nis_a A\n", "bad.txt: line 4"),
        (lm.read_obo, "[Term]\nid: A\nis_a: ! none\n", "bad.txt: line 3"),
        (lm.read_obo, "[Term]\nid: A\n[Term]\nname: x\n", "line 3.*one id"),
        (lm.read_obo, "[Term]\nid: A\nis_a: B\n[Term]\nid: B\nis_a: A\n", "cycle through '[AB]'"),
        (lm.read_obo, "", r"no \[Term\]"),
        (lm.read_annotations, "P\tA\nQ\n", "bad.txt: line 2"),
        (
            lm.read_annotations,
            gaf_line("A", "", "IDA") + "DB\tB\tcut short\n",
            "bad.txt: line 2.*GAF",
        ),
        (lm.read_predictions, "P\tA\t1\n\nP\tB\t0,5\n", "bad.txt: line 3"),
        (lm.read_predictions, "P\tA\tnan\n", "bad.txt: line 1"),
        (lm.read_predictions, "MODEL 1\nP A 1\nMODEL 2\nP A 1\n", "several MODEL"),
        (lm.read_predictions, "MODEL 1\nP A 1\nMODEL 1\nP A 0.5\n", "several MODEL"),
        (
            lm.read_predictions,
            "AUTHOR a\nMODEL 1\nP A 1\nAUTHOR b\nMODEL 1\nQ A 1\n",
            "several MODEL",
        ),
        (
            lm.read_annotations,
            "RGD" + gaf_line("123", "", "IDA")[2:] + "NCBIGene" + gaf_line("123", "", "IDA")[2:],
            "'123' occurs under the databases 'NCBIGene', 'RGD'",
        ),
        (lm.read_information, "A\n", "bad.txt: line 1"),
    ],
)
def test_malformed_files(tmp_path, read, text, message):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(lm.InputError, match=message):
        read(tmp_path / "bad.txt")


def test_line_numbers_hold_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("loc_metrics.sources.formats.text.BATCH_BYTES", 20)
    (tmp_path / "bad.txt").write_text("P\tA\t1\n\n" * 50 + "P\n")
    with pytest.raises(lm.InputError, match="line 101 "):
        lm.read_predictions(tmp_path / "bad.txt")


def test_the_commands_take_the_fields_files(save, tmp_path):
    obo, truth = save("go.obo", OBO), save("truth.tsv", "P\tX:3\nQ\tX:2\n")
    single = save("in/good.tsv", "P\tX:4\t0.9\nQ\tX:20\t0.9\nQ\tX:6\t1\nR\tX:2\t1\n")
    save("in/half.tsv", "P\tX:3\t0.5\n")
    information = save("ia.txt", "X:2\t1\nX:3\t2\n")
    result = cli("cafa", obo, tmp_path / "in", truth, "--information", information)
    assert "good: left out 1 terms that the ontology lacks: 'X:6'" in result.stderr
    assert "good: left out 1 proteins outside the benchmark: 'R'" in result.stderr
    table = cli_table("cafa", obo, tmp_path / "in", truth, "--information", information)
    assert table.select("model", "fmax", "smin").rows() == [("good", 1, 0), ("half", 2 / 3, 0.5)]
    assert cli_table("cafa", obo, single, truth, "--terms", save("terms.txt", "X:3\n")).select(
        "model", "n"
    ).row(0) == ("good", 1)
    assert cli_table("propagate", obo, truth).shape == (5, 2)
    assert cli_table("propagate", obo, single).shape == (7, 3)


@pytest.mark.parametrize(
    ("text", "mend"),
    [("P;A;0.5\n", {"separator": ";"}), ("P\tA\t0,5\n", {"decimal_comma": True})],
)
def test_a_submission_from_a_spreadsheet_names_its_mend(tmp_path, text, mend):
    (path := tmp_path / "team.txt").write_text(text)
    with pytest.raises(lm.InputError, match=f"line 1 .*{next(iter(mend))}="):
        lm.read_predictions(path)
    assert lm.read_predictions(path, **mend).rows() == [("P", "A", 0.5)]
    assert lm.propagate(lm.files(path, **mend), None).rows() == [("P", "A", 0.5)]


@pytest.mark.parametrize("odd", ["", "END\n", "\n", "# note\n", "ACCURACY\t1\t0.5\n"])
def test_plain_and_odd_blocks_read_alike(tmp_path, monkeypatch, odd):
    monkeypatch.setattr("loc_metrics.sources.formats.text.BATCH_BYTES", 100)
    rows = [(f"P{i}", "NA", i / 64) for i in range(60)]
    lines = [f"{protein}\t{term}\t{score}\n" for protein, term, score in rows]
    (path := tmp_path / "team.txt").write_text("".join([*lines[:30], odd, *lines[30:]]))
    assert lm.read_predictions(path).rows() == rows
    for fault in ("P\tA\n", "P\t\t1\n", "P\tA\tnan\n", "P\tA\thigh\n"):
        path.write_text("".join([*lines[:45], fault, *lines[45:]]))
        with pytest.raises(lm.InputError, match="line 46 "):
            lm.read_predictions(path)


@pytest.mark.parametrize("value", ["", "X:1", "regulates ! X:1", "part_of"])
def test_a_relationship_needs_a_relation_and_a_target(tmp_path, value):
    (path := tmp_path / "go.obo").write_text(
        f"[Term]\nid: X:1\n\n[Term]\nid: X:2\nrelationship: {value}\n"
    )
    with pytest.raises(lm.InputError, match="line 6 is malformed"):
        lm.read_obo(path)


def submission(model, *lines):
    return "\n".join(["AUTHOR Team", f"MODEL {model}", *lines, "END", ""])


@pytest.mark.parametrize("is_zipped", [False, True])
def test_the_files_of_one_author_and_model_are_one_submission(tmp_path, is_zipped):
    texts = {
        "Team_1_9606.txt": submission(1, "P A 1"),
        "Team_1_10090.txt": submission(1, "Q A 1"),
        "first.txt": submission(2, "P A 1"),
        "second.txt": submission(2, "P A 0.5"),
    }
    with zipfile.ZipFile(archive := tmp_path / "team.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        (tmp_path / "in").mkdir()
        packed.writestr("__MACOSX/in/._first.txt", b"\0")
        for name, text in texts.items():
            (tmp_path / "in" / name).write_text(text)
            packed.writestr(f"in/{name}", text)
    best = lm.cafa_summary(archive if is_zipped else tmp_path / "in", annotations("P:A Q:A"), None)
    assert best.select("model", "fmax").rows() == [
        ("Team_1", 1),
        ("first", 2 / 3),
        ("second", 2 / 3),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "EntryID,term,aspect\nP,GO:1,CCO\n"),
        ("t.tsv", "EntryID\tterm\taspect\nP\tGO:1\tCCO\n"),
        ("t.txt", "P GO:1\tCCO\n"),
        ("t.txt", "P\tGO:1 CCO\n"),
    ],
)
def test_annotations_with_an_aspect(save, name, text):
    assert lm.read_annotations(save(name, text)).rows() == [("P", "GO:1")]


def test_obo_conditions_definitions_phrases_and_escapes(save):
    text = """default-namespace: cell part ! a comment
[Term]
id: R
[Term]
id: S
namespace: cell type {source="x"}
[Term]
id: A\\Wb\\:c\\\\W
is_a: R
is_a: S
[Term]
id: B
is_a: R
is_a: C {gci_filler="NCBITaxon:1", gci_relation="part_of"}
relationship: part_of C {gci_relation="part_of", gci_filler="NCBITaxon:1"} ! in one taxon
[Term]
id: C
intersection_of: R ! the genus
intersection_of: part_of B
intersection_of: regulates A\\Wb\\:c\\\\W
"""
    assert lm.read_obo(save("go.obo", text)).drop("live_term", "name").rows() == [
        ("A b:c\\W", "R", "cell part"),
        ("B", "R", "cell part"),
        ("C", "B", "cell part"),
        ("C", "R", "cell part"),
        ("R", None, "cell part"),
        ("S", None, "cell type"),
    ]


def test_each_reader_takes_an_encoding(tmp_path):
    texts = {
        lm.read_obo: "[Term]\nid: é\n",
        lm.read_annotations: "é\tA\n",
        lm.read_predictions: "é\tA\t1\n",
        lm.read_information: "é\t1\n",
    }
    for read, text in texts.items():
        (path := tmp_path / "file.txt").write_text(text, "utf-16")
        with pytest.raises(lm.InputError, match="encoding="):
            read(path)
        assert read(path, encoding="utf-16")[0, 0] == "é"


def test_each_evidence_code_is_kept_or_dropped_as_documented(tmp_path):
    kept = [
        "EXP",
        "IDA",
        "IPI",
        "IMP",
        "IGI",
        "IEP",
        "HTP",
        "HDA",
        "HMP",
        "HGI",
        "HEP",
        "TAS",
        "IC",
    ]
    dropped = [
        "IEA",
        "ISS",
        "ISO",
        "ISA",
        "ISM",
        "IGC",
        "IBA",
        "IBD",
        "IKR",
        "IRD",
        "RCA",
        "NAS",
        "ND",
    ]
    rows = (
        ["DB", code, "gene", "located_in", "GO:1", "REF", code, "", "C", *["x"] * 6]
        for code in kept + dropped
    )
    (path := tmp_path / "codes.gaf").write_text("".join("\t".join(row) + "\n" for row in rows))
    assert set(lm.read_annotations(path)["protein"]) == set(kept)
