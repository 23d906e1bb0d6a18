"""Installing llama.cpp with the real pip, from an index on loopback that holds stand-ins."""

import json
import os
import socket
import subprocess
import sys
import tarfile
import threading
import venv
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pip
import pytest

from scripts.install import llama
from scripts.install.environment import Environment
from scripts.install.hardware import Machine

VERSION = llama.pinned_version()
NAME = f"llama_cpp_python-{VERSION}"
NVIDIA = Machine(cuda_driver=(12, 4), cuda_runtimes=(12,), nvcc="/opt/cuda/nvcc")
ILLEGAL_INSTRUCTION = "import os, signal; os.kill(os.getpid(), signal.SIGILL)"
# Notes how it was asked to build, prints as Ninja does, and hands over a ready wheel.
BACKEND = """
import json, os, shutil

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    return os.path.basename(shutil.copytree("{name}.dist-info", folder + "/{name}.dist-info"))

def build_wheel(folder, config_settings=None, metadata_directory=None):
    with open({builds!r}, "a") as builds:
        names = ("SKBUILD_CMAKE_ARGS", "SOURCE_DATE_EPOCH")
        print(json.dumps([os.environ.get(name) for name in names]), file=builds)
    print("[1/2] c++ -c llama.cpp", flush=True)
    if "GGML_CUDA" in os.environ["SKBUILD_CMAKE_ARGS"] or "BAD" in os.environ.get("CMAKE_ARGS", ""):
        raise SystemExit("unsupported compiler")
    return os.path.basename(shutil.copy("{name}-py3-none-any.whl", folder))
"""


def write_wheel(folder, origin, on_token="pass", finds_gpu=False):
    files = {
        "llama_cpp/__init__.py": f"__version__, origin = {VERSION!r}, {origin!r}\n"
        "def llama_backend_init(): pass\n"
        f"def llama_supports_gpu_offload(): return {finds_gpu}\n"
        "class Llama:\n"
        "    scores = [[1, 2]] * 99\n"
        "    def __init__(self, path, n_gpu_layers, **_): self.gpu = n_gpu_layers\n"
        f"    def eval(self, tokens): {on_token}\n",
        "llama_cpp/mtmd_cpp.py": "",
        f"{NAME}.dist-info/METADATA": "Metadata-Version: 2.1\n"
        f"Name: llama_cpp_python\nVersion: {VERSION}\n",
        f"{NAME}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{NAME}.dist-info/RECORD": "",
    }
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"{NAME}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return Path(wheel.filename)


class Installation:
    """An empty environment, a wheel index, and a source distribution where pip looks for it."""

    def __init__(self, folder):
        self.folder, self.requests = folder, []
        venv.create(folder / "venv", symlinks=True)
        (next(folder.glob("venv/lib/*/site-packages")) / "pip").symlink_to(pip.__path__[0])
        source = folder / "source" / NAME
        with zipfile.ZipFile(write_wheel(source, "compiled")) as wheel:
            wheel.extractall(source)
        (source / "backend.py").write_text(BACKEND.format(name=NAME, builds=str(folder / "builds")))
        (source / "pyproject.toml").write_text(
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        )
        with tarfile.open(source.with_name(f"{NAME}.tar.gz"), "w:gz") as archive:
            archive.add(source, NAME)
        (folder / "builds").touch()

    def publish(self, variant, **behaviour):
        write_wheel(self.folder / "index" / variant / "llama-cpp-python", variant, **behaviour)

    def run(self, machine=None):
        """Returns which llama.cpp the environment then has."""
        llama.install(Environment(self.folder / "venv"), machine or Machine())
        ask = [self.folder / "venv/bin/python", "-c", "import llama_cpp; print(llama_cpp.origin)"]
        return subprocess.check_output(ask, text=True).strip()

    @property
    def builds(self):
        return [json.loads(line) for line in (self.folder / "builds").read_text().splitlines()]


@pytest.fixture
def installation(tmp_path, monkeypatch):
    made = Installation(tmp_path)

    class Index(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            made.requests.append(self.path)

    handler = partial(Index, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("TERMCHAT_WHEEL_INDEX", f"http://127.0.0.1:{server.server_port}")
        settings = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path / "source")}
        settings |= {"PIP_CONFIG_FILE": os.devnull, "no_proxy": "127.0.0.1", "CXX": sys.executable}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        for name in ("TERMCHAT_BUILD", "CMAKE_ARGS"):
            monkeypatch.delenv(name, raising=False)
        yield made
        server.shutdown()


def test_a_prebuilt_wheel_needs_no_compiler_and_yields_to_a_native_build(installation, monkeypatch):
    installation.publish("cpu")
    with monkeypatch.context() as without:
        without.setenv("CXX", "absent")
        assert installation.run() == "cpu"
    installation.requests.clear()
    assert installation.run() == "cpu"

    monkeypatch.setenv("TERMCHAT_BUILD", "native")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    assert [installation.run(), installation.run()] == ["compiled"] * 2
    ((options, epoch),) = installation.builds
    assert Path(options.removeprefix("-DCMAKE_PROJECT_llama.cpp_INCLUDE=")).is_file()
    assert (epoch, installation.requests) == (None, [])
    assert len(list(installation.folder.glob("venv/wheels/*.whl"))) == 1


def test_a_wheel_that_crashes_is_replaced_by_a_build_that_shows_progress(installation, capsys):
    installation.publish("cpu", on_token=ILLEGAL_INSTRUCTION)
    assert installation.run() == "compiled"
    shown = capsys.readouterr().out
    assert "does not work" in shown and "50%" in shown
    assert "Illegal instruction" in (installation.folder / "venv/install.log").read_text()


def test_a_gpu_falls_back_from_its_wheel_to_its_build_to_the_cpu(installation, capsys):
    installation.publish("cu124")  # which loads, but finds no GPU
    assert installation.run(NVIDIA) == "compiled"
    assert installation.requests[0] == "/cu124/llama-cpp-python/"
    (cuda, _), (cpu, _) = installation.builds
    assert cuda == f"{cpu};-DGGML_CUDA=on;-DCMAKE_CUDA_COMPILER=/opt/cuda/nvcc"
    assert "It does not compile here" in capsys.readouterr().out


def test_a_wheel_that_dies_at_a_token_yields_to_the_next_without_a_compiler(
    installation, monkeypatch
):
    monkeypatch.setenv("CXX", "absent")
    installation.publish("cu124", finds_gpu=True, on_token=ILLEGAL_INSTRUCTION)
    installation.publish("vulkan", finds_gpu=True)
    assert installation.run(replace(NVIDIA, any_gpu=True, vulkan_loader=True)) == "vulkan"


def test_a_wheel_that_fails_only_on_the_gpu_is_not_left_installed(installation, monkeypatch):
    monkeypatch.setenv("CXX", "absent")
    installation.publish("cu124", finds_gpu=True, on_token="assert not self.gpu")
    with pytest.raises(SystemExit, match="needs a C"):
        installation.run(NVIDIA)
    assert not list(installation.folder.glob("venv/lib/*/site-packages/llama_cpp/*.py"))


@pytest.mark.parametrize("index", ["without the wheel", "silent", "none"])
def test_without_a_wheel_the_missing_compiler_is_named(installation, monkeypatch, index):
    monkeypatch.setenv("CXX", "absent")
    monkeypatch.setattr(llama, "TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        others = {"silent": f"http://127.0.0.1:{silent.getsockname()[1]}", "none": ""}
        if index in others:
            monkeypatch.setenv("TERMCHAT_WHEEL_INDEX", others[index])
        with pytest.raises(SystemExit, match="needs a C"):
            installation.run()
    log = (installation.folder / "venv/install.log").read_text()
    assert ("Looking in links" in log) == (index != "none")


def test_a_failed_build_with_the_users_options_shows_why(installation, monkeypatch):
    monkeypatch.setenv("CMAKE_ARGS", "-DBAD=on")
    with pytest.raises(SystemExit, match=r"(?s)unsupported compiler.*install\.log"):
        installation.run(NVIDIA)
    assert len(installation.builds) == 1 and not installation.requests


@pytest.mark.parametrize("target", ["test", "quick"])
def test_the_checks_ask_no_index_for_a_wheel(target):
    plan = ["make", "--dry-run", "--always-make", target]
    commands = subprocess.check_output(plan, cwd=llama.ROOT, text=True).splitlines()
    (setup,) = (command for command in commands if "setup.sh" in command)
    assert setup.startswith("TERMCHAT_WHEEL_INDEX= ")
