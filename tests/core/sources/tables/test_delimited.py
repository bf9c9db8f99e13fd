import csv
import io
import json

import pytest

from tfshard.core.base.errors import DataError, UsageError

ROWS = [
    ["id", "name", "score", "zip"],
    [1, "Zoë, B", 12.5, "00123"],
    [2, 'say "hi"', -0.25, "90210"],
    [3, "NA", "", "7"],
]
RECORDS = [
    {"id": [1], "name": ["Zoë, B".encode()], "score": [12.5], "zip": [b"00123"]},
    {"id": [2], "name": [b'say "hi"'], "score": [-0.25], "zip": [b"90210"]},
    {"id": [3], "name": [b"NA"], "zip": [b"7"]},
]


def saved(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


WAYS_TO_SAVE = {
    "clean": saved(),
    "no last line end": saved().rstrip(),
    "bom": "\ufeff" + saved(),
    "crlf": saved(lineterminator="\r\n"),
    "cr": saved(lineterminator="\r"),
    "utf-16": saved().encode("utf-16"),
    "utf-16 with no mark": saved().encode("utf-16-be"),
    "utf-32": saved().encode("utf-32"),
    "windows-1252": saved().encode("cp1252"),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "pipes": saved(delimiter="|"),
    "decimal commas": saved(delimiter=";").replace(".", ","),
    "excel's hint": "sep=;\n" + saved(delimiter=";"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "title": "Scores, 2024\n\n" + saved(),
    "padded title": "Scores,,,\n,,,\n" + saved(),
    "comments": "# made by hand, with care, in May, 2024\n" + saved(),
    "grouped header": "Person,,Facts,\n" + saved(),
    "blank rows": saved().replace("\n", "\n\n") + ",,,\n  \n",
    "delimiter at the end": saved().replace("\n", ",\n"),
    "spaces": 'id, name, score, zip\n1, "Zoë, B", 12.5, 00123\n2, "say ""hi""", -0.25, 90210\n3, NA, , 7\n',
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_table_gives_the_same_records_however_it_was_saved(read, way):
    result = read(WAYS_TO_SAVE[way], "t.csv")
    assert (result.records, result.rejects) == (RECORDS, [])


def test_csv_spectrum_equals_its_answers(read, shared_data):
    files = sorted((shared_data / "tables/csv-spectrum/csvs").iterdir())
    assert len(files) == 11
    for path in files:
        answer = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text())
        expected = [{name: [value.encode()] for name, value in row.items()} for row in answer]
        assert read(path, type="*=text").records == expected, path.name


def test_the_summary_says_what_was_detected(read):
    result = read(("Scores\n" + WAYS_TO_SAVE["decimal commas"]).encode("cp1252"), "t.csv")
    assert "Windows-1252, semicolon between cells, header on line 2, decimal commas" in result.notes
    assert '"Scores"' in result.notes
    assert "int: id; text: name, zip; float: score" in result.notes
    assert "--encoding" in result.warnings


def test_bad_rows_are_rejected_with_their_lines_and_cost_no_other_row(read):
    result = read('a,b\n1,"two\nlines"\n2\n3,é,x\n4,"open\n5,é\n6,'.encode() + b"\xff\n7,z\n", "t.csv")
    assert result.column("a") == [1, 5, 7]
    assert result.rejects == [
        (4, "a short row"),
        (5, "a long row"),
        (6, "a stray quote"),
        (8, "invalid bytes"),
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9007199254740993", "", "-9223372036854775808"], [2**53 + 1, None, -(2**63)]),
        (["1", "9223372036854775808"], [b"1", b"9223372036854775808"]),
        (["1", "007"], [b"1", b"007"]),
        (["+4915112345678", "3"], [b"+4915112345678", b"3"]),
        (["1", "2.5", "1e3", "-inf"], [1.0, 2.5, 1000.0, float("-inf")]),
        (["NA", "4", "null"], [None, 4, None]),
        (["NA", "null", "US"], [b"NA", b"null", b"US"]),
        (["NA", "NA"], [b"NA", b"NA"]),
        (["true", "FALSE", ""], [1, 0, None]),
        (["2024-01-02", "2024-03-04"], [b"2024-01-02", b"2024-03-04"]),
        (['"1,234.5"', "7.25"], [1234.5, 7.25]),
        (["1e999", "1"], [b"1e999", b"1"]),
    ],
)
def test_cells_get_the_narrowest_type_that_changes_none(read, cells, values):
    found = read("n,v\n" + "".join(f"1,{cell}\n" for cell in cells), "t.csv").column("v")
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        ("1,234;2,500;7", "--decimal"),
        ("1;2;?;4", "--missing"),
        ("$5;$7;$9", "not a plain number"),
        ("1;2;Total", "Total"),
    ],
)
def test_a_column_of_nearly_numbers_stays_text_and_says_why(read, cells, advice):
    result = read("v\tn\n" + "".join(f"{cell}\t1\n" for cell in cells.split(";")), "t.tsv")
    assert result.column("v") == cells.encode().split(b";")
    assert advice in result.warnings


def test_options_settle_what_is_ambiguous(read):
    text = "v;n\n1,234;?\n2,500;3\n"
    assert read(text, "t.csv", decimal="point").column("v") == [1234, 2500]
    assert read(text, "t.csv", decimal="comma").column("v") == pytest.approx([1.234, 2.5])
    assert read(text, "t.csv", missing="?").column("n") == [None, 3]


@pytest.mark.parametrize(
    ("text", "names", "count"),
    [
        ("1,x,2.5\n2,y,3.5\n", ["column1", "column2", "column3"], 2),
        ("1,2,3\n", ["column1", "column2", "column3"], 1),
        ("ann,cat\nbob,dog\neve,cat\n", ["column1", "column2"], 3),
        ("who,pet\nbob,dog\neve,cat\n", ["pet", "who"], 2),
        ("land,2019,2020\nPeru,5,6\nChad,7,8\n", ["2019", "2020", "land"], 2),
        ("0,1,2\n0.5,0.25,1.0\n", ["0", "1", "2"], 1),
        (",a\n0,5\n1,6\n", ["a", "column1"], 2),
        ("a,a,,a_2\n1,2,3,4\n", ["a", "a_2", "a_3", "column3"], 1),
        ("name\nann\nbob\n", ["name"], 2),
    ],
)
def test_a_header_is_told_from_a_first_row(read, text, names, count):
    result = read(text, "t.csv")
    assert (sorted(result.records[0]), len(result.records)) == (names, count)


def test_names_and_header_can_be_given(read):
    assert read("1\t2\t3\n", "t.txt", names="y,x1..x2").records == [{"y": [1], "x1": [2], "x2": [3]}]
    assert read("a,b\n1,2\n", "t.csv", names="x,y").records == [{"x": [1], "y": [2]}]
    assert read("a,b\nc,d\n", "t.csv", header=False).column("column1") == [b"a", b"c"]
    assert read("1,2\n3,4\n", "t.csv", header=True).records == [{"1": [3], "2": [4]}]
    assert read('x "\ny\na b\n1 2\n', "t.csv", skip_rows=2, delimiter="space").records == [
        {"a": [1], "b": [2]}
    ]
    with pytest.raises(UsageError, match=r"--names has 1 names, and .* has 2 columns"):
        read("1,2\n", "t.csv", names="x")


def test_rows_under_a_shorter_first_row_are_not_taken_for_a_table_without_header(read):
    with pytest.raises(DataError, match=r"--skip-rows.*--delimiter"):
        read("price\n1,5\n2,5\n", "t.csv")


def test_a_header_in_the_middle_is_rejected_and_leaves_the_types_alone(read):
    result = read("a,b\n1,x\n\ufeffa,b\n2,y\n", "t.csv")
    assert (result.column("a"), result.rejects) == ([1, 2], [(3, "the header again")])
    assert read("a,b\nx,y\na,b\n", "t.csv").rejects == [(3, "the header again")]


def test_quotes_in_tab_separated_sentences_are_text(read):
    assert read('n\ts\n1\t"Go," he said\n2\t"open\n', "t.tsv").column("s") == [b'"Go," he said', b'"open']


def test_another_encoding_is_asked_for_and_not_guessed(read):
    data = "n,имя\n1,Анна\n2,Борис\n".encode("cp1251")
    with pytest.raises(DataError, match="--encoding"):
        read(data, "t.csv")
    assert read(data, "t.csv", encoding="cp1251").column("имя") == ["Анна".encode(), "Борис".encode()]


def test_rows_wider_than_the_usual_head_are_read(read):
    names = [f"a_column_with_a_long_name_{n}" for n in range(6000)]
    result = read(saved([names, range(6000), range(1, 6001)]), "t.csv")
    assert result.column(names[-1]) == [5999, 6000]
