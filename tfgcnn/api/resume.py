"""What may and may not change when a run is resumed."""

from collections.abc import Mapping
from typing import Any

from tfgcnn.base.errors import UserError
from tfgcnn.base.log import counted, logger
from tfgcnn.data.loading import PATH_FLAGS, START_FLAGS, Splits, describe
from tfgcnn.runs.record import RunRecord
from tfgcnn.settings.config import OPTIONS, TWO_FILES, Config, DeviceConfig, from_flat, parse_flag
from tfgcnn.settings.idle_flags import refuse_idle_flags
from tfgcnn.settings.options import as_typed

# These only say where the rows are. The rows themselves are compared by fingerprint.
LOCATIONS = {*PATH_FLAGS, "encoding", "data_dir", "text_column", "pair_column", "label_column"}
# These leave the meaning of a checkpoint as it is.
ADJUSTABLE = {
    "epochs",
    "max_steps",
    "patience",
    "eval_every",
    "checkpoint_every",
    "learning_rate",
    "warmup_steps",
    "decay",
    "clip_norm",
    "scale_learning_rate",
    "report_texts",
    *DeviceConfig.options(),
}
_WAY_OUT = "or drop --resume and train in a new --run_dir."


def resumed_config(stored: Config, typed: Mapping[str, Any]) -> Config:
    """Lays the typed flags over the run's own, announcing or refusing each change."""
    before = stored.flat()
    wanted = {name: parse_flag(name, value) for name, value in typed.items()}
    changes = {
        name: f"--{name} from {as_typed(before[name])} to {as_typed(value)}"
        for name, value in wanted.items()
        # A run's start may have moved, too. Its checksum shows whether it is the same.
        if value != before[name]
        and name not in LOCATIONS
        and not (name in START_FLAGS and before[name])
    }
    if refused := [change for name, change in changes.items() if name not in ADJUSTABLE]:
        raise UserError(
            f"Cannot resume with a change of {', and of '.join(refused)}. "
            f"Leave such flags out, {_WAY_OUT}"
        )
    if "train_data" in typed:
        before.update({name: None for names in TWO_FILES for name in names})
    elif any(first in typed for first, _ in TWO_FILES):
        before.update(train_data=None)
    for one, other in (("workers", "replicas"), ("replicas", "workers")):
        if one in typed:
            before[other] = None
    config = from_flat({**before, **wanted})
    refuse_idle_flags({name: OPTIONS[name] for name in typed}, config)
    for change in changes.values():
        logger.info(f"Changing {change}.")
    return config


def check_same_start(record: RunRecord, config: Config, checksum: int | None) -> None:
    if checksum != record.start:
        flag = "embeddings" if config.model.embeddings else "init_from"
        raise UserError(
            f"Cannot resume with --{flag}={getattr(config.model, flag)}: its weights are not "
            f"those that the run started from. Give the run's own, {_WAY_OUT}"
        )


def check_same_data(record: RunRecord, splits: Splits) -> None:
    """The test data is free to change: no weight depends on it."""
    now = describe(splits)
    for split, kind in (("train", "training"), ("valid", "validation")):
        if now.get(split) == record.data.get(split):
            continue
        if split not in record.data:
            change = f"the run had no --{split}_data"
        else:
            rows, before = now[split]["rows"], record.data[split]["rows"]
            how = (
                "its content or order differs"
                if rows == before
                else f"it has {counted(rows, 'row')}, and the run had {before:,}"
            )
            change = f"the {kind} data (--{split}_data) has changed: {how}"
        raise UserError(
            f"Cannot resume on {splits[split].name}: {change}. Give the run's own data, {_WAY_OUT}"
        )
