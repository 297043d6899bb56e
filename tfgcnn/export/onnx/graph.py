"""Writing ONNX nodes as Python expressions, over `onnx.helper`.

`op.Name(inputs, attribute=...)` adds a node to the graph that is being traced. Python and NumPy
values become constants: whole numbers int64, and other Python numbers float32. A runtime works out
a node whose inputs are all constant once, when it loads the file.

Before version 1.32, onnxruntime's Min, Max and Sign are wrong for some int64 of 2^31 and over, so
they are never given a hash.
"""

import contextvars
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from tfgcnn.inference.runtime import onnxruntime

OPSET, IR_VERSION = 18, 8
BOOL, UINT8, INT32, INT64 = (
    TensorProto.BOOL,
    TensorProto.UINT8,
    TensorProto.INT32,
    TensorProto.INT64,
)
FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
_END = 2**63 - 1

Spec = tuple[int, Sequence[int | str]]  # An element type and a shape.


def _binary(kind: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda one, other: _node(kind, *((other, one) if swapped else (one, other)))


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor of the graph. `/` on whole numbers rounds towards zero."""

    name: str
    __array_ufunc__ = None  # Or NumPy would take an array times a value element by element.
    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swapped=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", swapped=True)
    __mod__, __and__, __or__ = _binary("Mod"), _binary("And"), _binary("Or")
    __lt__, __gt__ = _binary("Less"), _binary("Greater")
    __ge__ = _binary("GreaterOrEqual")

    def __invert__(self) -> "Value":
        return _node("Not", self)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> "Value":
        """Slices the last axis that is named. A bound is a number, or int64 [1]."""
        *others, part = key if isinstance(key, tuple) else (key,)
        bounds = part.start or 0, _END if part.stop is None else part.stop
        listed = (bound if isinstance(bound, Value) else [bound] for bound in bounds)
        return _node("Slice", self, *listed, [len(others)])

    def cast(self, kind: int) -> "Value":
        return _node("Cast", self, to=kind)


@dataclasses.dataclass
class _Trace:
    """`nodes` are those of the innermost graph, and `outer_nodes` those of the graphs round it."""

    small: bool
    nodes: list[NodeProto] = dataclasses.field(default_factory=list)
    outer_nodes: Sequence[NodeProto] = ()
    constants: dict[tuple[Any, ...], TensorProto] = dataclasses.field(default_factory=dict)
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)

    def new_value(self) -> Value:
        return Value(f"v{next(self.numbers)}")


_trace: contextvars.ContextVar[_Trace] = contextvars.ContextVar("trace")


def constant(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    trace, array = _trace.get(), np.asarray(value)
    if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
        array = array.astype(np.float32)
    key = array.dtype, array.shape, array.tobytes()
    if key not in trace.constants:
        trace.constants[key] = numpy_helper.from_array(array, trace.new_value().name)
    return Value(trace.constants[key].name)


def _node(kind: str, *inputs: Any, outputs: int | None = None, **attributes: Any) -> Any:
    """Returns a value, or with `outputs` a list of them. None leaves an input out."""
    trace = _trace.get()
    names = ["" if value is None else constant(value).name for value in inputs]
    values = [trace.new_value() for _ in range(outputs or 1)]
    trace.nodes.append(helper.make_node(kind, names, [one.name for one in values], **attributes))
    return values if outputs else values[0]


class _Operators:
    def __getattr__(self, kind: str) -> Callable[..., Any]:
        return lambda *inputs, **attributes: _node(kind, *inputs, **attributes)


op = _Operators()
Branch = Callable[[], Sequence[Value]]


def cond(condition: Value, then: Branch, otherwise: Branch) -> list[Value]:
    first, second = (_subgraph(branch, []) for branch in (then, otherwise))
    return op.If(condition, then_branch=first, else_branch=second, outputs=len(first.output))


def in_steps(count: Value, step: Callable[[Value], tuple[Value, Value]]) -> Value:
    """Joins the float32 rows of each `step`, which maps a start to the next start and its rows.

    Starts are int64 [1]. The first is 0, and the steps end at `count`, which is at least 1.
    """

    def body(_: Value, __: Value, start: Value, parts: Value) -> list[Value]:
        end, rows = step(start)
        return [op.Squeeze(end < count), end, op.SequenceInsert(parts, rows)]

    types = [
        helper.make_tensor_type_proto(*spec) for spec in ((INT64, []), (BOOL, []), (INT64, [1]))
    ]
    types.append(helper.make_sequence_type_proto(helper.make_tensor_type_proto(FLOAT, None)))
    empty = op.SequenceEmpty(dtype=FLOAT)
    _, parts = op.Loop(None, True, [0], empty, body=_subgraph(body, types), outputs=2)
    return op.ConcatFromSequence(parts, axis=0)


def traced(
    function: Callable[..., Sequence[Value]],
    inputs: Mapping[str, Spec],
    outputs: Mapping[str, Spec],
    small: bool = False,
) -> ModelProto:
    """`function` maps the `inputs` to the `outputs`, each in their order."""
    token = _trace.set(trace := _Trace(small))
    try:
        results = function(*map(Value, inputs))
    finally:
        _trace.reset(token)
    for name, value in zip(outputs, results, strict=True):
        trace.nodes.append(helper.make_node("Identity", [value.name], [name]))
    ins, outs = (
        [helper.make_tensor_value_info(name, *spec) for name, spec in specs.items()]
        for specs in (inputs, outputs)
    )
    return _model(trace, ins, outs)


def is_small() -> bool:
    """Whether the file's size counts for more than the memory that it takes to load."""
    return _trace.get().small


def evaluated(value: Value) -> np.ndarray:
    """Works out a value that depends on no input."""
    model = _model(_trace.get(), [], [helper.make_empty_tensor_value_info(value.name)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})[0]


def _model(trace: _Trace, ins: Sequence[Any], outs: Sequence[Any]) -> ModelProto:
    nodes, used = _needed([*trace.outer_nodes, *trace.nodes], {output.name for output in outs})
    constants = [tensor for tensor in trace.constants.values() if tensor.name in used]
    graph = helper.make_graph(nodes, "classifier", ins, outs, constants)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def _subgraph(function: Callable[..., Sequence[Value]], types: Sequence[Any]) -> GraphProto:
    outer = _trace.get()
    trace = dataclasses.replace(outer, nodes=[], outer_nodes=[*outer.outer_nodes, *outer.nodes])
    token = _trace.set(trace)
    try:
        inputs = [trace.new_value() for _ in types]
        results = function(*inputs)
        # A graph can only return what one of its own nodes has made.
        own = {name for node in trace.nodes for name in node.output}
        names = [(one if one.name in own else op.Identity(one)).name for one in results]
    finally:
        _trace.reset(token)
    ins = [helper.make_value_info(one.name, kind) for one, kind in zip(inputs, types, strict=True)]
    outs = list(map(helper.make_empty_tensor_value_info, names))
    return helper.make_graph(_needed(trace.nodes, set(names))[0], names[0], ins, outs)


def _needed(nodes: Sequence[NodeProto], names: set[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes that those values depend on, and every name that they read."""
    kept = []
    for node in reversed(nodes):
        if names.intersection(node.output):
            kept.append(node)
            names.update(node.input)
            for inner in (attribute.g for attribute in node.attribute):
                names |= _needed(inner.node, {output.name for output in inner.output})[1]
    return kept[::-1], names
