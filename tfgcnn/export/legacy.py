"""The metadata of a SavedModel that release 0.1.0 wrote, which stored none.

Its settings are constants of its graph. Those graphs can no longer change, so their nodes' names
are safe to rely on.
"""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfgcnn.base.errors import UserError, arg
from tfgcnn.data.columns.profile import PAIR_NAME
from tfgcnn.engine.paths import plain_path
from tfgcnn.export.loading import LoadedExport
from tfgcnn.inference.metadata import UNKNOWN_TARGET, Metadata
from tfgcnn.inference.targets import Number, SeveralLabels


def inferred_metadata(version: Path, loaded: LoadedExport) -> Metadata:
    try:
        return _inferred(version, loaded)
    except (KeyError, ValueError, StopIteration):
        raise UserError(
            f"{version} is not a model that tfgcnn exported.",
            f"Give {arg('run_dir')} a run or its export.",
        ) from None


def _inferred(version: Path, loaded: LoadedExport) -> Metadata:
    saved = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
    functions = saved.meta_graphs[0].graph_def.library.function
    ops = {node.op for function in functions for node in function.node_def}
    tokens = "word" if "StringLower" in ops else "whitespace" if "StringSplitV2" in ops else "char"
    inputs = loaded.signatures["serving_default"]
    outputs = loaded.outputs("serving_default", {name: [b""] for name in inputs})
    pairs = PAIR_NAME in inputs
    columns = {"text": "text", "pair": PAIR_NAME} if pairs else {}
    metadata = Metadata(loaded.labels, "label", 0.0, None, pairs, tokens, 1, columns)
    found: dict[str, Any]
    if "sample" in loaded.signatures and "tokens" in outputs:
        return dataclasses.replace(metadata, task="lm")
    if "search" in loaded.signatures:
        beam_size, limit = next(_constants(functions, "__inference_<lambda>", ".*PartitionedCall"))
        found = {"task": "seq2seq", "beam_size": beam_size, "max_new_tokens": limit}
    elif "value" in outputs:
        found = {"target": Number.name, "spread": _spread(version)}
    elif "thresholds" in outputs:
        thresholds = [float(str(least)) for least in outputs["thresholds"][0]]
        found = {"target": SeveralLabels.name, "thresholds": thresholds}
    else:
        (threshold,) = next(_constants(functions, "__inference_answer", "Less"))
        found = {"target": UNKNOWN_TARGET, "threshold": threshold}
    # The first limit that the loop over groups of texts compares anything with.
    limits = _constants(functions, "while_body", r"while/Greater(_\d+)?")
    max_length = next(constants[-1] for constants in limits if constants[-1])
    return dataclasses.replace(metadata, max_length=max_length, **found)


def _constants(functions: Any, prefix: str, name: str) -> Iterator[list[Any]]:
    """Yields the constant scalars among the inputs of each such node that has any."""
    for function in functions:
        if function.signature.name.startswith(prefix):
            nodes = {node.name: node for node in function.node_def}
            for node in (node for node in function.node_def if re.fullmatch(name, node.name)):
                sources = (nodes.get(source.partition(":")[0]) for source in node.input)
                tensors = (one.attr["value"].tensor for one in sources if one and one.op == "Const")
                if arrays := [x for x in map(tf.make_ndarray, tensors) if not x.ndim]:
                    # A float32 threshold in its fewest digits is the one that was typed.
                    yield [float(str(x)) if x.dtype.kind == "f" else int(x) for x in arrays]


def _spread(version: Path) -> float:
    """The only weights in float64 are the targets' mean, standard deviation and range."""
    with plain_path(version) as plain:
        reader = tf.train.load_checkpoint(f"{plain}/variables/variables")
        dtypes = reader.get_variable_to_dtype_map()
        return float(reader.get_tensor(next(x for x in dtypes if dtypes[x] == tf.float64))[1])
