import math

import pytest

from msseg.tiling import resources as cgroups
from msseg.tiling import workers
from msseg.tiling.resources import Budget

VERSION_2 = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"


@pytest.fixture
def system(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)

    def build(memberships, mounts, files):
        texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        texts |= {"proc/self/cgroup": memberships, "proc/self/mountinfo": mounts}
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return build


def test_no_cgroups_and_no_limits(system):
    assert cgroups.cores() == cgroups.free_memory() == math.inf
    system("0::/", VERSION_2, {"cpu.max": "max 100000", "memory.max": "max", "memory.current": 5})
    assert cgroups.cores() == cgroups.free_memory() == math.inf


def test_the_tightest_enclosing_group_counts(system):
    files = {
        "pod/cpu.max": "150000 100000",
        "pod/job/cpu.max": "400000 100000",
        "other/cpu.max": "1000 100000",
        "pod/memory.max": 1000,
        "pod/memory.current": 700,
        "pod/memory.stat": "anon 400\nactive_file 100\ninactive_file 200",
        "pod/job/memory.high": 900,
        "pod/job/memory.current": 100,
    }
    system("0::/pod/job", VERSION_2, files)
    assert (cgroups.cores(), cgroups.free_memory()) == (1.5, 600)


def test_version_1_in_a_container_that_sees_only_its_own_group(system):
    mounts = (
        "31 20 0:27 /docker/a /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "32 20 0:28 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
        "33 20 0:29 / /proc rw - proc proc rw"
    )
    files = {
        "cpu,cpuacct/cpu.cfs_quota_us": 250000,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/job/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "memory/memory.usage_in_bytes": 300,
        "memory/memory.stat": "hierarchical_memory_limit 1000\ntotal_inactive_file 100",
    }
    system("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a/job\n0::/", mounts, files)
    assert (cgroups.cores(), cgroups.free_memory()) == (2.5, 800)


def test_the_defaults_keep_to_the_limits(system, monkeypatch):
    system("0::/", VERSION_2, {"cpu.max": "50000 100000", "memory.max": 4000})
    monkeypatch.setattr(workers, "_allowed_cores", cgroups.cores)
    assert [workers.Workers.of(threads).count for threads in (None, 3)] == [1, 3]
    assert Budget(None).limit == 3000
