"""What one call of `train` is to do: the typed flags, over the defaults or a resumed run's own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tfgcnn.api.resume import resumed_config
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.config import Config


class Plan(NamedTuple):
    """`earlier` is the record of the run to resume. `typed` and `fold` are for the new record."""

    config: Config
    earlier: RunRecord | None
    typed: list[str] | None
    fold: int | None = None


def resumed_plan(earlier: RunRecord, typed: Mapping[str, Any]) -> Plan:
    names = None if earlier.typed is None else sorted({*earlier.typed, *typed})
    return Plan(resumed_config(earlier.config, typed), earlier, names, earlier.fold)
