import contextlib
import subprocess
import sys

import distributed
import pytest
import tifffile
from scenes import RGB

from msseg import MssegError, __version__
from msseg.tiling import cluster as cluster_watch
from msseg.tiling.cluster import connected

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture
def cluster(monkeypatch):
    """A scheduler in this process, with no workers yet."""
    monkeypatch.setattr(cluster_watch, "CHECK_INTERVAL", 0.02)
    with distributed.LocalCluster(
        n_workers=0,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=50,
    ) as cluster:
        yield cluster


@pytest.fixture
def crew(cluster):
    return connected(cluster.scheduler_address, lambda share: None)


@pytest.mark.parametrize("at_first", [0, 1])
def test_no_workers(at_first, cluster, crew, monkeypatch, caplog):
    caplog.set_level("INFO", "msseg")
    cluster.scale(at_first)
    with pytest.raises(MssegError, match="has had no workers"), crew as connection:  # noqa: PT012
        if at_first:
            assert connection.call(lambda _: 7) == 7
            cluster.scale(0)
            cluster.sync(cluster._correct_state)
        monkeypatch.setattr(connection.watch, "_patience", 0.1)
        connection.map(lambda piece, _: piece, [1, 2])
    assert "has no workers; waiting" in caplog.text


SCHEDULER = """
import distributed, time
cluster = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
print(cluster.scheduler_address, flush=True)
time.sleep(100)
"""


def test_a_lost_scheduler_gives_one_line(cli):
    tifffile.imwrite("scene.tif", RGB)
    with contextlib.ExitStack() as stack:

        def start(*arguments, **pipes):
            process = subprocess.Popen([sys.executable, *arguments], text=True, **pipes)
            stack.callback(stack.enter_context(process).kill)
            return process

        scheduler = start("-c", SCHEDULER, stdout=subprocess.PIPE)
        address = scheduler.stdout.readline().strip()
        line = f"-m msseg filter scene.tif -o out.tif --scheduler {address}"
        client = start(*line.split(), stderr=subprocess.PIPE)
        assert "has no workers; waiting" in client.stderr.readline()
        scheduler.kill()
        (message,) = client.stderr.readlines()
        assert message.endswith(f"lost the connection to the Dask scheduler at {address}\n")
        assert client.wait() == 1


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("raise ImportError", "has no msseg"),
        ("__version__ = '0.0.1'", "has msseg 0.0.1"),
        (f"__version__ = '{__version__}'\nclass sources: DIGEST = ''", "with other code"),
    ],
)
def test_a_late_worker_with_another_msseg(package, words, cluster, crew, tmp_path):
    (tmp_path / "msseg.py").write_text(package)  # found before the real one
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.raises(MssegError, match=words))
        connection = stack.enter_context(crew)
        worker = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
        stack.callback(stack.enter_context(worker).kill)
        connection.call(lambda _: 7)
