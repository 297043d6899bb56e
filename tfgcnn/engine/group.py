"""The workers that train one run together. A process that is alone is a group of one.

Every worker runs the same code, and so reaches the same exchanges in the same order.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tfgcnn.base.errors import UserError
from tfgcnn.base.liveness import report_progress

Value = TypeVar("Value")


class WorkerGroup:
    """
    Attributes:
        strategy: a cluster's `tf.distribute.Strategy`.
        exchanges: how many exchanges with the others this worker has entered.
    """

    rank, size = 0, 1
    strategy: Any = None
    exchanges = 0

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def name(self, rank: int) -> str:
        return "the chief" if rank == 0 else f"worker {rank}"

    def enter_exchange(self) -> None:
        """Call this before each step or message that all workers take part in."""
        self.exchanges += 1
        report_progress()

    def gather(self, value: Value) -> list[Value]:
        """Waits for every worker, and returns their values by rank. Values must be fit for JSON."""
        return [value]

    def barrier(self) -> None:
        self.gather(None)

    def from_chief(self, work: Callable[[], Value]) -> Value:
        """Only the chief does the work. The others wait for its result."""
        result: Any = work() if self.is_chief else None
        return self.gather(result)[0]

    def assert_equal(self, facts: Mapping[str, Any], fix: str) -> None:
        """Raises on every worker unless all have the chief's facts."""
        first, *others = self.gather(facts)
        for rank, theirs in enumerate(others, 1):
            differences = [
                f"{name} is {first.get(name)} on {self.name(0)}, "
                f"but {theirs.get(name)} on {self.name(rank)}"
                for name in {**first, **theirs}
                if first.get(name) != theirs.get(name)
            ]
            if differences:
                raise UserError(f"The workers differ: {'; '.join(differences)}.", fix)


ALONE = WorkerGroup()
