"""The kernel for flat JSON Lines, against Python's parser and against Arrow's."""

import json
import random

import pytest

import tfshard
from tests.readback import dataset_bytes
from tfshard.core.sources.tables import _parsers, cells, json_rows

NAMES = ["a", "ab", "", "seven77", "eight888", "a longer name", "größe"]
TEXTS = ["", "a", '"\\/\b\f\n\r\t', "\0", "é€😀", "\x7f\x80\u07ff\u0800\uffff", "many plain words " * 3]
NUMBERS = ["0", "-1", "12345678", "123456789", str(2**63 - 1), str(-(2**63))]
FITTING = {
    cells.EMPTY: [],
    cells.BOOL: ["true", "false"],
    cells.INT: NUMBERS,
    cells.FLOAT: [*NUMBERS, "-0.0", "1e3", "2.5E-7", "1E+2", "0.1234567890123456789012", "5e-324"],
    cells.TEXT: [json.dumps(text, ensure_ascii=escaped) for text in TEXTS for escaped in (True, False)],
}
FITTING[cells.SKIP] = [value for values in FITTING.values() for value in values]
ODD = ["01", "-", "1.", ".5", "1e", "+1", "-0", str(2**63), "1e999", "NaN", "tru", "nul", "[]", "{}", '"\t"']
ODD += ['"\\ud83d"', '"\\ude00"', '"\\ud83d\\u0041"', '"\\x"', '"\\u12g4"', '"open', "", *FITTING[cells.SKIP]]


def some_lines(chance, odd=0.0):
    kinds = {name: chance.choice(list(FITTING)) for name in chance.sample(NAMES, chance.randrange(1, 6))}

    def spaced(text):
        return chance.choice(["", "", " ", "\t "]) + text + chance.choice(["", "", " "])

    def member(name):
        value = chance.choice(ODD if chance.random() < odd else [*FITTING[kinds[name]], "null"])
        return spaced(f'"{name}"') + ":" + spaced(value)

    def line():
        names = chance.sample(list(kinds), chance.randrange(len(kinds) + 1))
        names += [chance.choice(list(kinds))] * (chance.random() < odd)
        return spaced("{" + ",".join(map(member, names)) + "}") + chance.choice(["\n", "\r\n"])

    text = "".join(line() for _ in range(chance.choice([0, 1, 3, 70])))
    return kinds, (text.rstrip() if chance.random() < 0.3 else text).encode()


def check_against_python(data, kinds):
    """Whether the kernel took the data. If so, Python takes it too, and finds the same values."""
    parsed = _parsers.parse_flat_objects(data, [name.encode() for name in kinds], list(kinds.values()))
    if parsed is None:
        return False
    lines = bytes(data).decode().removesuffix("\n").split("\n") if len(data) else []
    rows = list(map(json_rows._object, lines))
    assert parsed[0] == len(rows) and all(row.keys() <= kinds.keys() for row in rows)
    for (name, kind), filled in zip(kinds.items(), parsed[1], strict=True):
        if kind != cells.SKIP:
            column = cells.parsed_column(kind, len(rows), *filled)
            column.validate(full=True)
            values = [row.get(name) for row in rows]
            values = [float(each) if kind == cells.FLOAT and type(each) is int else each for each in values]
            assert repr(column.to_pylist()) == repr(values)
    return True


def test_it_takes_every_flat_object_that_fits():
    for seed in range(300):
        kinds, text = some_lines(random.Random(seed))
        assert check_against_python(text, kinds)


def test_it_takes_nothing_that_python_would_refuse_or_read_otherwise():
    taken = 0
    for seed in range(3000):
        kinds, text = some_lines(random.Random(seed), odd=0.1)
        taken += check_against_python(text, kinds)
    assert 1000 < taken < 2500


@pytest.mark.parametrize(
    "text",
    [
        b'{"a":1}\n\n',
        b'{"a":1}{"a":2}',
        b'{"a":1,}',
        b'{"a":1},',
        b'{"b":1}',
        b'{"a":1}\r{"a":2}',
        b'{"a":\n1}',
    ],
)
def test_it_leaves_odd_lines_to_the_general_reader(text):
    assert not check_against_python(text, {"a": cells.INT})


@pytest.mark.parametrize("options", [{}, {"drop": "ab", "label": "a", "key": "größe"}])
def test_a_dataset_is_the_same_as_with_arrows_parser(options, tmp_path, monkeypatch):
    chance = random.Random(0)
    kinds = dict(
        zip(
            NAMES[:2] + NAMES[3:],
            [cells.BOOL, cells.INT, cells.FLOAT, cells.EMPTY] + [cells.TEXT] * 2,
            strict=True,
        )
    )
    members = (
        [f'"{name}": {chance.choice([*FITTING[kind], "null"])}' for name, kind in kinds.items()]
        for _ in range(3000)
    )
    (source := tmp_path / "rows.jsonl").write_text("".join("{" + ", ".join(each) + "}\n" for each in members))
    taken, flat_rows = [], json_rows._flat_rows
    monkeypatch.setattr(json_rows, "_flat_rows", lambda *both: taken.append(flat_rows(*both)) or taken[-1])
    tfshard.convert(source, tmp_path / "kernel", folds=2, **options)
    assert taken[-1]
    monkeypatch.setattr(json_rows, "_flat_rows", lambda *_: None)
    tfshard.convert(source, tmp_path / "arrow", folds=2, **options)
    assert dataset_bytes(tmp_path / "kernel") == dataset_bytes(tmp_path / "arrow")
