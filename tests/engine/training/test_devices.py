import pytest

from tfgcnn import UserError
from tfgcnn.base import tf_setup
from tfgcnn.engine.training import devices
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
