import pytest

from tfshard.core.dataset import staging


@pytest.fixture
def staged_from_now(monkeypatch):
    """Gives a list that grows with each chunk that is staged."""

    def watch():
        staged, remember = [], staging.Stager._remember
        monkeypatch.setattr(
            staging.Stager, "_remember", lambda *both: staged.append(both[1]) or remember(*both)
        )
        return staged

    return watch
