import pytest

from tfshard.core.index.classes import Classes


@pytest.mark.parametrize(
    ("labels", "known", "first", "expected"),
    [
        (["b", "a"], {}, 0, {"a": 0, "b": 1}),
        (["10", "2", "-1"], {}, 0, {"-1": -1, "2": 2, "10": 10}),
        (["1", "01"], {}, 0, {"01": 0, "1": 1}),
        (["0", "1"], {}, 1, {"0": 1, "1": 2}),
        (["a", "c"], {"b": 0, "c": 1}, 0, {"b": 0, "c": 1, "a": 2}),
        (["3"], {"7": 7}, 0, {"3": 3, "7": 7}),
    ],
)
def test_integers_keep_their_values_and_known_classes_their_ids(labels, known, first, expected):
    assert list(Classes.found(labels, Classes.from_ids(known), first).id_of.items()) == list(expected.items())
