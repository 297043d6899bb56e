"""Telling the native core, and `drift`, where their arrays lie among the graph's constants."""

import json

import numpy as np
from onnx import GraphProto, ModelProto, helper, numpy_helper

from tfgcnn.inference.core import CoreModel
from tfgcnn.inference.onnx_file import CORE_KEY, MOST_TEXT_BYTES, WORDS_KEY


def add_core_model(proto: ModelProto, model: CoreModel) -> None:
    """Names each constant that holds one of the arrays, and adds the few that none holds.

    A table of the graph may have more rows round the core's, such as one of zeros for a miss.
    """
    graph, names, places = proto.graph, dict[str, str](), {}
    constants = [(own.name, own.data_type, own.raw_data) for own in graph.initializer]
    constants.sort(key=lambda constant: len(constant[2]))
    for name, array in model.arrays.items():
        kind, content = helper.np_dtype_to_tensor_dtype(array.dtype), array.tobytes()
        holders = ((own, raw.find(content)) for own, other, raw in constants if other == kind)
        holder, start = next((found for found in holders if found[1] >= 0), (None, 0))
        if not content:
            tensor = None
        elif holder:
            tensor = names.setdefault(holder, name)
        else:
            _add_constant(graph, tensor := name, array)
        places[name] = {"tensor": tensor, "start": start, "type": array.dtype.name}
        places[name]["shape"] = array.shape
    _rename(graph, names)
    settings = {**model.settings, "most_text_bytes": MOST_TEXT_BYTES}
    proto.metadata_props.add(
        key=CORE_KEY, value=json.dumps({"settings": settings, "arrays": places})
    )


def add_word_hashes(proto: ModelProto, hashes: np.ndarray) -> None:
    """The graph's table of words has them all. Its name may change until the core's are added."""
    starts = ((own.name, own.raw_data.find(hashes.tobytes())) for own in proto.graph.initializer)
    tensor, start = next(found for found in starts if found[1] >= 0)
    proto.metadata_props.add(key=WORDS_KEY, value=json.dumps([tensor, start, len(hashes)]))


def _add_constant(graph: GraphProto, name: str, array: np.ndarray) -> None:
    graph.initializer.append(numpy_helper.from_array(array, name))
    # onnxruntime warns of a constant that no node reads. This one's result is never used.
    graph.node.append(helper.make_node("Size", [name], [f"{name}.size"]))


def _rename(graph: GraphProto, names: dict[str, str]) -> None:
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        for attribute in node.attribute:
            _rename(attribute.g, names)
