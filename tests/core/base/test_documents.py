import random
import tomllib

import pytest

from tests import damage
from tfshard.core.base.documents import parse_json, parsed
from tfshard.core.index.label_map import load_yaml


@pytest.mark.parametrize("depth", [65, 900, 100_000])
def test_deep_nesting_is_refused_in_every_language(depth):
    nested = "[" * depth + "]" * depth
    for parse, text in [
        (parse_json, nested),
        (load_yaml, nested[depth - 5000 : depth + 5000] if depth > 5000 else nested),
        (lambda text: parsed(tomllib.loads, text), f"a = {nested}"),
        (lambda text: parsed(tomllib.loads, text), f"[{'a.' * min(depth, 2000)}a]"),
    ]:
        with pytest.raises(ValueError, match="nested more than 64 levels"):
            parse(text)


def test_yaml_aliases_may_repeat_a_value_but_not_without_end():
    assert load_yaml("a: &n [x, y]\nb: *n") == {"a": ["x", "y"], "b": ["x", "y"]}
    doubling = "\n".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 2 if n else 'x'}]" for n in range(50))
    for text in (doubling, "&a [*a]"):
        with pytest.raises(ValueError, match=r"aliases|recursive"):
            load_yaml(text)


@pytest.mark.slow
def test_damaged_files_give_an_error_and_no_traceback(tmp_path):
    damage.prepare(tmp_path)
    codes = [damage.case(tmp_path, random.Random(seed)) for seed in range(20)]
    assert sum(map(bool, codes)) >= 8
