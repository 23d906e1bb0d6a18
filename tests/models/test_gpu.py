import platform
import sys
from types import SimpleNamespace

import psutil
import pytest

from termchat.models.memory import free, gpu
from tests.models.builders import write_files

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="stands in for POSIX programs")


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """A machine with 32 GB free and no GPU, whose devices and programs are in `tmp_path`."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(gpu, "_CARDS", tmp_path)
    monkeypatch.setattr(free, "_CONTROL_GROUP", tmp_path)
    package = SimpleNamespace(submodule_search_locations=[tmp_path])
    monkeypatch.setattr(gpu, "find_spec", lambda _: package)
    ram = SimpleNamespace(available=32 * 10**9, total=36 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: ram)


def nvidia_smi(folder, script):
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "nvidia-smi").chmod(0o755)


def test_without_a_working_gpu_there_is_no_hint(tmp_path):
    assert gpu.rebuild_hint() is None
    nvidia_smi(tmp_path, "echo no driver; exit 9")
    assert gpu.rebuild_hint() is None


def test_the_hint_rebuilds_this_version_for_this_gpu(tmp_path):
    write_files(tmp_path, {"renderD128/device/vendor": b"0x1002\n"})
    assert "GGML_VULKAN=on" in gpu.rebuild_hint()
    nvidia_smi(tmp_path, "echo GPU 0: NVIDIA GeForce RTX 4090")
    assert "CMAKE_ARGS=-DGGML_CUDA=on" in gpu.rebuild_hint()
    assert "llama-cpp-python==0." in gpu.rebuild_hint()


@pytest.mark.parametrize(
    ("system", "has_pip", "command"),
    [
        ("linux", True, "CMAKE_ARGS=-DGGML_CUDA=on '/a b/py' -m pip install --force-reinstall"),
        ("linux", False, "CMAKE_ARGS=-DGGML_CUDA=on uv pip install --python '/a b/py' --reinstall"),
        ("win32", True, '$env:CMAKE_ARGS="-DGGML_CUDA=on"; & "/a b/py" -m pip install'),
        ("win32", False, '$env:CMAKE_ARGS="-DGGML_CUDA=on"; & uv pip install --python "/a b/py"'),
    ],
)
def test_the_hint_uses_uv_where_there_is_no_pip(tmp_path, monkeypatch, system, has_pip, command):
    nvidia_smi(tmp_path, "echo GPU 0")
    monkeypatch.setattr(gpu, "sys", SimpleNamespace(platform=system, executable="/a b/py"))
    monkeypatch.setattr(gpu, "find_spec", {"pip": has_pip}.get)
    assert f"with CUDA's nvcc installed: {command} " in gpu.rebuild_hint()


def test_a_gpu_backend_is_told_from_the_libraries_of_the_build(tmp_path):
    write_files(tmp_path, {"lib/libggml-cpu.so": b""})
    assert not gpu.build_has_backend()
    write_files(tmp_path, {"lib/libggml-vulkan.so": b""})
    assert gpu.build_has_backend()


def test_a_containers_limit_caps_free_ram(tmp_path):
    write_files(tmp_path, {"memory.max": b"max\n", "memory.stat": b"anon 1000\nfile 9999\n"})
    assert free.free_ram() == 32 * 10**9
    write_files(tmp_path, {"memory.max": b"5000\n"})
    assert free.free_ram() == 4000
