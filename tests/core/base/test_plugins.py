import json

import pytest

from tests.plugins import register
from tfshard.core.base.errors import UsageError
from tfshard.core.base.plugins import registered


@pytest.mark.parametrize("neighbour", ["", "[console_scripts]\nno equals sign\n"])
def test_a_broken_plugin_fails_only_when_it_is_loaded(tmp_path, monkeypatch, neighbour):
    register(
        tmp_path, "one", "[tfshard.trial]\ngood = json:JSONDecoder\nlost = not_there:X\nboth = json:load\n"
    )
    register(tmp_path, "two", "[tfshard.trial]\nboth = json:dump\n")
    register(tmp_path, "three", neighbour)
    monkeypatch.syspath_prepend(tmp_path)
    plugins = registered("tfshard.trial")
    assert list(plugins) == ["both", "good", "lost"]
    assert plugins["good"].load() is json.JSONDecoder
    with pytest.raises(UsageError, match=r'"lost" in tfshard.trial, from one, is broken: .* \'not_there\''):
        plugins["lost"].load()
    with pytest.raises(UsageError, match="from one and two"):
        plugins["both"].load()
    with pytest.raises(UsageError, match="is not a subclass"):
        plugins["good"].load(dict)
