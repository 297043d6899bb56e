"""Checking what a caller asks of a run against what that run is."""

from typing import Any

from tfgcnn.base.errors import UserError, arg
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.catalog import TASKS
from tfgcnn.settings.config import flags_of, refuse_misfits
from tfgcnn.settings.data_flags import TWO_FILES, DataConfig


def wrong_command(record: RunRecord, command: str) -> UserError:
    tasks = " or ".join(name for name, task in TASKS.items() if command in task.commands)
    config = record.config
    return UserError(
        f"{command} needs a run trained with {arg('task')}={tasks}, and this one has "
        f"{arg('task')}={config.choice.task}.",
        f"Use {' or '.join(config.task.commands)}, or another {arg('run_dir')}.",
    )


def use_settings(record: RunRecord, command: str, **given: Any) -> dict[str, Any]:
    """Parses those that are not None as the command's flags, if they fit the run."""
    flags = flags_of(command)
    parsed = {name: flags[name].parse(name, x) for name, x in given.items() if x is not None}
    refuse_misfits(parsed, record.config)
    return parsed


def data_settings(record: RunRecord, **given: Any) -> DataConfig:
    """How to read other data for a run."""
    given = {name: value for name, value in given.items() if value is not None}
    refuse_misfits(given, record.config)
    if "pair_column" in given and not record.config.pairs:
        raise UserError(
            f"{arg('pair_column')} does not apply to a run on single texts.", "Leave it out."
        )
    return DataConfig(**{"data_dir": record.config.data.data_dir, **given})


def require_one_source(data: Any, config: DataConfig, name: str = "data") -> None:
    files = [first for first, _ in TWO_FILES if getattr(config, first)]
    if len(files) + (data is not None) != 1:
        ways = ", or ".join(f"{arg(first)} with {arg(second)}" for first, second in TWO_FILES)
        raise UserError(f"Give the data to evaluate on: either {name}, or {ways}.")
    if files and (config.text_column or config.label_column):
        raise UserError(f"{arg(files[0])} has no columns.", "Leave the column flags out.")
