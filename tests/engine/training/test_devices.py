import pytest
import tensorflow as tf

from tfgcnn import UserError
from tfgcnn.base import tf_setup
from tfgcnn.engine.layers import stock
from tfgcnn.engine.layers.lstm_loop import read_window
from tfgcnn.engine.training import devices
from tfgcnn.engine.training.all_reduce import summed
from tfgcnn.settings.training_flags import DeviceConfig


@pytest.mark.parametrize(
    ("features", "onednn", "expected"),
    [
        ({"avx2"}, "1", "float32"),
        ({"avx512f"}, "1", "float32"),
        ({"avx512f", "avx512_bf16"}, "1", "bfloat16"),
        ({"amx_bf16"}, "1", "bfloat16"),
        ({"amx_bf16"}, "0", "float32"),
    ],
)
def test_auto_takes_bfloat16_only_where_it_has_instructions(
    monkeypatch, features, onednn, expected
):
    monkeypatch.setattr(tf_setup, "cpu_features", lambda: features)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", onednn)
    assert devices.choose_devices(DeviceConfig(device="cpu")).precision == expected


@pytest.mark.parametrize(("device", "warns"), [("auto", True), ("cpu", False)])
def test_an_unused_nvidia_driver_is_pointed_out(monkeypatch, capsys, device, warns):
    monkeypatch.setattr(devices.tf.config, "get_visible_devices", lambda kind: [])
    monkeypatch.setattr(devices, "has_nvidia_driver", lambda: True)
    assert devices.choose_devices(DeviceConfig(device=device)).names == ["CPU:0"]
    assert ("NVIDIA driver" in capsys.readouterr().err) == warns


def test_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(devices.tf.config, "get_visible_devices", lambda kind: [])
    with pytest.raises(UserError, match="sees no GPU"):
        devices.choose_devices(DeviceConfig(device="gpu"))


def test_asking_too_late_for_more_logical_devices_is_explained(run):
    with pytest.raises(UserError, match="new process"):
        devices.choose_devices(DeviceConfig(device="cpu", replicas=9))


def test_models_of_one_process_share_no_collective_keys():
    """On CPUs and GPUs alike, MirroredStrategy sums through collective ops."""
    for replicas, size in [(2, 3), (2, 5), (3, 4), (2, 6)]:
        strategy = devices.choose_devices(DeviceConfig(replicas=replicas)).strategy
        assert "Collective" in type(strategy.extended._get_cross_device_ops(tf.ones(1))).__name__
        step = tf.function(lambda n=size, on=strategy: on.run(lambda: summed(tf.ones(n))))
        assert strategy.experimental_local_results(step())[0].numpy().tolist() == [replicas] * size


@pytest.mark.parametrize("counts", [(0, 0), (0, 2), (1, 2)])
def test_rows_are_gathered_even_if_no_replica_has_any(counts):
    strategy = devices.choose_devices(DeviceConfig(replicas=2)).strategy

    def rows(counts):
        count = counts[tf.distribute.get_replica_context().replica_id_in_sync_group]
        return summed(tf.IndexedSlices(tf.ones([count, 3]), tf.range(count), tf.constant([5, 3])))

    step = tf.function(lambda counts: strategy.run(rows, [counts]))
    total = strategy.experimental_local_results(step(tf.constant(counts)))[0]
    assert total.indices.numpy().tolist() == [*range(counts[0]), *range(counts[1])]
    assert total.values.numpy().tolist() == [[1, 1, 1]] * sum(counts)


@pytest.mark.parametrize(
    ("device", "owned", "visible"), [("auto", True, 2), ("cpu", True, 0), ("cpu", False, 2)]
)
def test_gpus_grow_their_memory_or_are_hidden_from_a_command_on_the_cpu(
    monkeypatch, device, owned, visible
):
    gpus, growing = ["first", "second"], []
    monkeypatch.setattr(tf_setup, "_owns_process", owned)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *_: gpus.clear())
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *x: growing.append(x))
    devices.configure_devices(DeviceConfig(device=device))
    assert len(gpus) == visible and growing == [(gpu, True) for gpu in gpus]


def test_each_replica_gives_the_lstms_loop_its_own_copy_of_the_kernel():
    strategy = devices.choose_devices(DeviceConfig(replicas=2)).strategy
    with strategy.scope():
        [layer] = stock.built([stock.lstm("lstm", 0, 4)], 3)

    @tf.autograph.experimental.do_not_convert
    def read():
        return read_window(layer, tf.ones([5, 2, 3]), None, tf.zeros([2, 2, 4]), True)[0]

    graph = tf.function(lambda: strategy.run(read), autograph=False).get_concrete_function().graph
    loops = [op for op in graph.get_operations() if "While" in op.type]
    kernels = [
        (x.device, op.device)
        for op in loops
        for x in op.inputs
        if x.shape == (4, 16) and x.shape.rank
    ]
    assert len(kernels) == 2 and all(ours == loop for ours, loop in kernels)
