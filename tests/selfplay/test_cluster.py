"""Each test starts a Ray of its own, on loopback."""

import ipaddress
import os
import signal
import socket
import time
from unittest import mock

import psutil
import pytest

import selfplay
from tests.helpers import ROOT, assert_same_run, duel, launch, train

pytestmark = pytest.mark.xdist_group("ray")
SHARDED = {"worlds": 300, "steps": 40_000, "eval_every": 10_000, "algo": "mappo,vdn"}
SHARDED |= {"q__updates_per_step": 0.001}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_workers_change_nothing_even_when_one_is_killed_and_none_is_left(tmp_path):
    alone = train(tmp_path / "alone", **SHARDED | {"steps": 150_000})
    train(tmp_path / "ray", **SHARDED)
    process = launch("run", "--resume", tmp_path / "ray", "--steps", 150_000, "--workers", 2)
    assert any(line.startswith("step=") for line in process.stdout)
    family = psutil.Process(process.pid).children(recursive=True)
    listening = [
        c.laddr.ip for p in family for c in p.net_connections("tcp") if c.status == "LISTEN"
    ]
    commands = [word for p in family for word in p.cmdline()]
    os.kill(next(p.pid for p in family if p.name().startswith("ray::Player")), signal.SIGKILL)
    assert "Finished" in process.communicate()[0]
    assert_same_run(tmp_path / "ray", alone.path)
    assert any(word.endswith("gcs_server") for word in commands)
    assert not any(word.endswith("dashboard.py") for word in commands)  # it calls outside
    assert listening
    for address in map(ipaddress.ip_address, listening):
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback
    time.sleep(1)
    assert not [p for p in psutil.wait_procs(family, 10)[1] if p.status() != psutil.STATUS_ZOMBIE]


def test_two_nodes_train_and_sweep_as_one_process_does(tmp_path):
    from selfplay.engine.cluster import without_api_server  # noqa: I001 (it keeps Ray on loopback)
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    with without_api_server():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        handler = signal.getsignal(signal.SIGTERM)
        spread = train(tmp_path / "main", ray_address=cluster.address, learners=2)
        assert signal.getsignal(signal.SIGTERM) is handler
        assert_same_run(spread, train(tmp_path / "main-alone", learners=2))

        # A battle goes on there with the map that it stored.
        (tmp_path / "m.toml").write_text(duel("marine"))
        battle = {"env": f"smac:{tmp_path / 'm.toml'}", "algo": "ow-qmix", "eval_every": 1}
        whole = train(tmp_path / "whole", steps=1000, **battle)
        parts = train(tmp_path / "parts", steps=1, **battle)
        (tmp_path / "m.toml").unlink()
        selfplay.resume(parts, quiet=True, steps=1000, ray_address=cluster.address)
        assert_same_run(parts, whole)
        assert "learner0/value_loss" in set(whole.metrics["name"])

        with pytest.raises(selfplay.UserError, match="the cluster has 2 CPUs"):
            train(tmp_path / "greedy", ray_address=cluster.address, workers=3)
        sweep = selfplay.analysis.Sweep(
            seeds=[0, 1], set={"steps": 1, "worlds": 4, "eval_tasks": 4}
        )
        assert [
            fault for _, fault in sweep.run(tmp_path / "sweep", ray_address=cluster.address)
        ] == [None, None]
        assert len(selfplay.analysis.find_runs(tmp_path / "sweep")) == 2
    finally:
        cluster.shutdown()


def test_an_address_with_no_cluster_is_refused_at_once(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(selfplay.UserError, match="no Ray cluster answers"):
            train(tmp_path, ray_address=f"127.0.0.1:{ours.getsockname()[1]}")


def test_a_missing_token_gets_rays_own_advice_alone(tmp_path, monkeypatch):
    from selfplay.engine import cluster

    refusal = cluster.ray.exceptions.AuthenticationError("no token")
    monkeypatch.setattr(cluster, "_refuse_unreachable", lambda address: None)
    monkeypatch.setattr(cluster.ray, "init", mock.Mock(side_effect=refusal))
    with pytest.raises(selfplay.UserError) as raised:
        train(tmp_path, ray_address="127.0.0.1:1")
    assert str(raised.value) == str(refusal)


def test_a_machine_outside_the_cluster_is_told_to_join_it(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "process_iter", lambda names: [])
    with socket.create_server(("127.0.0.1", 0)) as ours:
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(selfplay.UserError, match=f"no node .* ray start --address {address}"):
            train(tmp_path, ray_address=address)
