"""The workers that train one run together. A process that is alone is a group of one.

Every worker runs the same code, and so reaches the same meetings in the same order.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tfgcnn.base.errors import UserError

Value = TypeVar("Value")


@dataclasses.dataclass
class Activity:
    """This process's signs of life, for the other workers to watch.

    Attributes:
        work: rises with each piece of work, such as a row read or a step taken.
        meetings: how many exchanges with the others it has entered.
    """

    work: int = 0
    meetings: int = 0

    def meet(self, group: "WorkerGroup") -> None:
        self.work += 1
        self.meetings += group.size > 1


activity = Activity()


class WorkerGroup:
    rank, size = 0, 1

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def name(self, rank: int) -> str:
        return "the chief" if rank == 0 else f"worker {rank}"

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
                raise UserError(f"The workers differ: {'; '.join(differences)}. {fix}")


ALONE = WorkerGroup()
