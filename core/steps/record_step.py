"""The user's own function of a record."""

import copy
import threading
import uuid
from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar

from tfshard.core.base.errors import Rejected
from tfshard.core.records.batch import Batch
from tfshard.core.steps.functions import FunctionStep, parse_function
from tfshard.core.steps.processes.channel import Failure
from tfshard.core.steps.processes.pool import CRASH, Pool
from tfshard.core.steps.processes.worker import attempt
from tfshard.core.steps.record_call import RecordCall

_lock = threading.Lock()
_pools: dict[str, Pool] = {}
_users: Counter[str] = Counter()


@dataclass(frozen=True)
class RecordStep(FunctionStep):
    """Run your own function on each record, on all cores.

    It takes a dict and returns a dict, None to drop the record, or several dicts. An exception rejects the
    record. Between `start` and `stop` it runs in worker processes, and otherwise in the calling thread.
    """

    name: ClassVar[str] = "step"

    # Each of Beam's workers gets its own copy of the step. By this the copies find their one pool.
    _identity: str = field(default_factory=lambda: uuid.uuid4().hex, init=False, compare=False, repr=False)

    def start(self, workers: int) -> None:
        with _lock:
            if not _users[self._identity]:
                _pools[self._identity] = Pool(self._call, workers)
            _users[self._identity] += 1

    def stop(self) -> None:
        with _lock:
            _users[self._identity] -= 1
            if _users[self._identity] > 0:
                return
            del _users[self._identity]
            pool = _pools.pop(self._identity, None)
        if pool:
            pool.close()

    def apply(self, batch: Batch) -> Batch:
        if pool := _pools.get(self._identity):
            results = pool.map(batch.records())
        else:
            results = [attempt(self._call, copy.deepcopy(record)) for record in batch.records()]
        return batch.with_outcomes(
            self._reject(each) if isinstance(each, Failure) else each for each in results
        )

    @property
    def _call(self) -> RecordCall:
        return RecordCall(parse_function(self.function))

    def _reject(self, failure: Failure) -> Rejected:
        if failure.kind == CRASH:
            return Rejected("the step crashed", f"{self.function}: {failure.message}")
        place = f" ({failure.place})" if failure.place else ""
        return Rejected(f"the step raised {failure.kind}", failure.message + place)
