import json
import random

import pytest

from tfshard.core.base.errors import DataError

OBJECTS = [
    {"id": 2**53 + 1, "s": 'a"],\\\n{', "day": "2024-01-02", "tags": ["x"]},
    {"id": None, "s": "é", "tags": []},
]
RECORDS = [
    {"id": [2**53 + 1], "s": [b'a"],\\\n{'], "day": [b"2024-01-02"], "tags": [b"x"]},
    {"s": ["é".encode()], "tags": []},
]
LINES = "".join(json.dumps(each) + "\n" for each in OBJECTS)
FORMS = {
    "lines": LINES,
    "crlf and blank lines": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(OBJECTS),
    "indented array": json.dumps(OBJECTS, indent=2).encode("utf-16"),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
}


@pytest.mark.parametrize("name", ["t.json", "t.jsonl", "t.txt"])
@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_list_objects_gives_the_same_records(read, runs_of, form, name):
    assert read(FORMS[form], name).records == RECORDS
    runs_of(5)
    assert read(FORMS[form], name).records == RECORDS


@pytest.mark.parametrize(
    "bad", ['{"a": 2', "[2]", "null", '{"a": 2}{"a": 2}', '{"a": 2, "a": 3}', '{"a": 2, "s": "\\udc00"}']
)
def test_a_bad_line_is_rejected_with_its_number(read, bad):
    result = read(f'{{"a": 1, "s": "x"}}\n\n{bad}\n{{"a": 4}}\n', "t.jsonl")
    assert (result.column("a"), result.rejects) == ([1, 4], [(3, "bad JSON")])


def test_a_bad_first_line_costs_only_itself(read):
    result = read('{"a": 1, "s": "cut\n{"a": 2}\n{"a": 3}\n', "t.jsonl")
    assert (result.column("a"), result.rejects) == ([2, 3], [(1, "bad JSON")])


def test_an_array_that_is_cut_short_stops_the_job(read):
    with pytest.raises(DataError, match="ends in the middle"):
        read(json.dumps(OBJECTS)[:-9], "t.json")


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([1, 2.5], [[1.0], [2.5]]),
        ([1, "x", True], [[b"1"], [b"x"], [b"true"]]),
        ([1, 2**64], [[b"1"], [b"18446744073709551616"]]),
        ([1, [2, 3], None], [[1], [2, 3], None]),
        ([{"k": 1}, "x"], [[b'{"k": 1}'], [b"x"]]),
        ([[], [1.5]], [[], [1.5]]),
    ],
)
def test_values_of_mixed_types_get_one_that_loses_none(read, values, stored):
    assert repr(read("\n".join(json.dumps({"v": each}) for each in values), "t.jsonl").lists("v")) == repr(
        stored
    )


def test_options_reach_into_objects_and_steps_see_them_whole(read):
    text = json.dumps({"meta": {"kind": "cat", "n": 4}, "turns": [{"who": "a"}, {"who": "b"}]})
    assert read(text, "t.jsonl", label="meta/kind", drop="turns").records == [
        {"meta/kind": [0], "meta/n": [4]}
    ]
    assert read(text, "t.jsonl", type="meta=text", columns="meta").column("meta") == [
        b'{"kind": "cat", "n": 4}'
    ]
    assert read(text, "t.jsonl", columns="turns").records == [{"turns/who": [b"a", b"b"]}]


def random_value(chance, depth=0):
    if depth < 2 and chance.random() < 0.3:
        items = [random_value(chance, depth + 1) for _ in range(chance.randrange(3))]
        return items if chance.random() < 0.5 else dict(zip("pq", items, strict=False))
    return chance.choice([None, None, 1, 2, 0.5, "s", True][: chance.randrange(2, 8)])


@pytest.mark.parametrize("seed", range(25))
def test_the_records_do_not_depend_on_the_runs_or_on_which_parser_read_them(read, runs_of, seed):
    chance = random.Random(seed)
    shapes = [{name: random_value(chance) for name in "abc"} for _ in range(chance.randrange(1, 5))]
    lines = [json.dumps({"n": n} | chance.choice(shapes)) for n in range(30)]
    line_by_line = read("\n".join([*lines, "bad"]), "t.jsonl")
    runs_of(chance.randrange(1, 300))
    assert len(line_by_line.records) == 30
    assert read("\n".join(lines), "t.jsonl").records == line_by_line.records


def test_gsm8k_equals_pythons_reading(read, shared_data):
    path = shared_data / "tables/gsm8k/test.jsonl"
    rows = map(json.loads, path.read_bytes().splitlines())
    assert read(path).records == [{name: [value.encode()] for name, value in row.items()} for row in rows]


def test_rows_that_are_wrapped_in_one_object_get_a_warning(read):
    assert 'its rows are in "data"' in read('{"version": 1, "data": [{"a": 1}, {"a": 2}]}', "t.json").warnings
