"""A program that was written against a release keeps working.

Names may be added, and none go. What a run stores keeps its meaning. Defaults may improve.
"""

import json
import re
import subprocess
import urllib.request

import pytest

import tfgcnn
from tests.helpers import MAIN
from tests.release import surface

RELEASES = {path.stem: json.loads(path.read_text()) for path in surface.FOLDER.glob("*.json")}


@pytest.fixture(params=sorted(RELEASES))
def release(request):
    return RELEASES[request.param]


def as_json(value):
    return json.loads(json.dumps(value))


def test_every_command_takes_its_flags_and_their_values(release):
    now = as_json(surface.flags())
    for command, flags in release["flags"].items():
        for name, old in flags.items():
            new = now[command][name]
            assert new["kind"] == old["kind"], (command, name)
            assert set(old["choices"]) <= set(new["choices"]), (command, name)
            assert all(new[limit] in (old[limit], None) for limit in surface.LIMITS), name


def test_a_flag_that_a_run_does_not_record_means_what_it_did(release):
    then = {**release["bare_record"], "init_from": "none"}  # It was spelled null.
    assert then.items() <= as_json(surface.settings_of_a_bare_record()).items()


def test_every_python_name_takes_its_arguments(release):
    now = surface.python_names()
    for name, old in release["python"].items():
        added = [parameter for parameter in now[name] if parameter not in old]
        assert [parameter for parameter in now[name] if parameter in old] == old, name
        assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in added), name


def test_a_run_and_the_exceptions_keep_their_attributes():
    run, stop = tfgcnn.load(surface.STORED / "classify/run"), tfgcnn.Interrupted()
    assert (run.run_dir, run.labels) == (surface.STORED / "classify/run", ["bad", "good", "so-so"])
    assert run.metrics == json.loads((run.run_dir / "metrics.json").read_text())
    assert isinstance(stop, KeyboardInterrupt) and (stop.signal_number, stop.run_dir) == (2, None)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name != "classify"))
        for name in surface.OUTPUTS
    ],
)
def test_every_output_keeps_its_fields(name):
    now = surface.outputs(name)
    for release in RELEASES.values():
        for command, fields in release["outputs"][name].items():
            assert [field for field in now[command] if field in fields] == fields, command


@pytest.mark.slow
def test_the_server_keeps_its_routes():
    command = [*MAIN, "serve", f"--run_dir={surface.STORED / 'classify/run'}", "--port=0"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([*command, "--model_name=m"], stderr=subprocess.PIPE, text=True) as job:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", job.stderr.readline())[0]

            def ask(route, **body):
                with direct.open(address + route, json.dumps(body).encode() if body else None) as r:
                    return json.load(r)

            fields = {"classes", "label", "probabilities", "truncated"}
            for route in ("/v1/models/m", "/v1/models/m/versions/1"):
                assert ask(route)["model_version_status"][0]["state"] == "AVAILABLE"
                assert fields <= ask(f"{route}:predict", instances=["a"])["predictions"][0].keys()
                assert fields <= ask(f"{route}:predict", inputs=["a"])["outputs"].keys()
        finally:
            job.kill()
