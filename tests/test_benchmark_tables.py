import pytest

from benchmarks.results import DOCS, Figure, Table, markdown, publish


def runs(*seconds):
    return [Table("speed", ("job", "files", "seconds"), [["a", 2000, Figure(each)]]) for each in seconds]


def test_a_figure_is_the_median_of_its_runs_with_their_range():
    assert markdown(runs(9, 1, 2)).endswith("| a | 2,000 | 2.0 (1.0 to 9.0) |\n")
    assert markdown(runs(2, 2.01, 2.02)).endswith("| a | 2,000 | 2.0 |\n")


def test_only_the_table_after_its_marker_is_replaced(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before.\n\n<!-- table: speed -->\n| old |\n| --- |\n\n| other |\n")
    publish(runs(1), tmp_path)
    assert page.read_text() == f"Before.\n\n<!-- table: speed -->\n{markdown(runs(1))}\n| other |\n"


def test_a_table_that_has_no_place_is_an_error():
    with pytest.raises(SystemExit, match="table: speed"):
        publish(runs(1), DOCS)
