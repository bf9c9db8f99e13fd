import pytest

from tfshard import UsageError
from tfshard.core.index.classes import Classes
from tfshard.core.index.label_map import parse_label_map, to_pbtxt


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.pbtxt",
            "# pets\nitem {\r\n name: 'café', id: 0 }\nitem { id: 1 name: \"dog\" keypoints { id: 5 } }",
        ),
        ("a.txt", "café\r\ndog\r\n\r\n"),
        ("labels.txt", "1:dog\n0:café\n"),
        ("data.yaml", "nc: 2\nnames: [café, dog]"),
        ("a.json", '{"dog": 1, "café": 0}'),
    ],
)
def test_every_spelling_gives_the_same_classes(name, text, encoding):
    assert parse_label_map(text.encode(encoding), name).written == {"café": 0, "dog": 1}


def test_any_name_survives_being_written():
    classes = Classes(('say "hi"', "back\\slash", "two\nlines", "猫", "} item {"), (1, 2, 5, 8, 9))
    assert parse_label_map(to_pbtxt(classes), "a.pbtxt").classes() == classes


def test_a_class_with_two_names_gets_the_one_that_the_records_use():
    label_map = parse_label_map(b'item { name: "/m/01" id: 1 display_name: "cat" }', "a.pbtxt")
    assert label_map.classes().names == ("cat",) and label_map.classes({"/m/01"}).names == ("/m/01",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item { id: 1 }", "an id and a name"),
        ("item { id: 1 name: 'a' } item { id: 1 name: 'b' }", "same id"),
        ("", "no classes"),
    ],
)
def test_a_map_that_cannot_be_used_says_why(text, cause):
    with pytest.raises(UsageError, match=f"a.pbtxt is not a usable label map: .*{cause}"):
        parse_label_map(text.encode(), "a.pbtxt")
