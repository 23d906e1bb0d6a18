"""The automatic number of threads, on machines as their systems describe them."""

import os
import struct
import sys

import pytest

from termchat.system import cpus
from termchat.system.cpus import Cpu, thread_count
from tests.models.builders import write_files


def machine(root, siblings, capacities=(), atoms=None):
    files = {} if atoms is None else {"sys/devices/cpu_atom/cpus": atoms}
    for number, core in enumerate(siblings):
        files[f"sys/devices/system/cpu/cpu{number}/topology/thread_siblings_list"] = core
    for number, capacity in enumerate(capacities):
        files[f"sys/devices/system/cpu/cpu{number}/cpu_capacity"] = capacity
    write_files(root, {name: f"{text}\n".encode() for name, text in files.items()})
    return lambda allowed: thread_count(cpus.linux_cpus(root, allowed), None)


def test_intels_efficiency_cores_and_second_threads_are_left_out(tmp_path):
    paired = [f"{n // 2 * 2}-{n // 2 * 2 + 1}" for n in range(12)]
    threads = machine(tmp_path, [*paired, *range(12, 20)], atoms="12-18,19")
    assert threads(range(20)) == 6
    assert threads({0, 1, 2, 3, 19}) == 2
    assert threads({12, 13, 14}) == 3


def test_arms_little_cores_are_left_out_but_not_its_middle_ones(tmp_path):
    assert machine(tmp_path, range(8), [380] * 4 + [790] * 3 + [1024])(range(8)) == 4


def test_without_a_topology_each_allowed_processor_counts(tmp_path):
    assert machine(tmp_path, [])({2, 5, 7}) == 3


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/a/b:c", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "800000 100000"}, 3),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        (
            "3:cpuset:/docker/1f\n2:cpu,cpuacct:/docker/1f",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "50000"},
            4,
        ),
    ],
)
def test_a_containers_quota_caps_the_threads(tmp_path, groups, files, threads):
    write_files(tmp_path, {"proc/self/cgroup": groups.encode()})
    write_files(tmp_path / "sys/fs/cgroup", {name: text.encode() for name, text in files.items()})
    sixteen = [Cpu(str(core)) for core in range(16)]
    assert thread_count(sixteen, cpus.linux_quota(tmp_path)) == threads


def test_a_macs_efficiency_cores_are_left_out():
    report = "hw.physicalcpu: 12\n"
    for level, (name, count) in enumerate([("Performance", 8), ("Efficiency", 4)]):
        for key, value in {"physicalcpu": count, "physicalcpu_max": count, "name": name}.items():
            report += f"hw.perflevel{level}.{key}: {value}\n"
    assert thread_count(cpus.mac_cpus(report), None) == 8


def test_windows_counts_the_allowed_cores_of_the_highest_class():
    layout = [(0, 1), (0, 1), (2, 1), (2, 1), (4, 0), (5, 0), (6, 0)]
    sets = b"".join(
        struct.pack("<IIIHBBBBBBIQ", 32, 0, 256 + number, 0, number, core, 0, 0, rank, 0, 0, 0)
        for number, (core, rank) in enumerate(layout)
    )
    counts = [thread_count(cpus.windows_cpus(sets, s), None) for s in (range(7), {1, 4}, {4, 5, 6})]
    assert counts == [2, 1, 3]


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's affinity")
def test_this_machine_heeds_its_affinity():
    allowed = os.sched_getaffinity(0)
    assert 1 <= cpus.default_threads() <= len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert cpus.default_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)
