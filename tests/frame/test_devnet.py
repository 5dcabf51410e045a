import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.waits import wait_for
from vagusmaker.errors import BadInput, VagusError
from vagusmaker_runner.devnet import Devnet, lifecycle, programs

FIRST_ACCOUNT = "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266"
EMIT_A_LOG = "0x60006000a0"
USER = """
import sys, pathlib
from vagusmaker_runner.devnet import Devnet, lifecycle
with Devnet(pathlib.Path(sys.argv[1])).running("anvil") as url:
    try:
        print(url, flush=True)
        sys.stdin.read()
    finally:
        print(lifecycle.call(int(url.split(":")[-1]), "eth_chainId"), flush=True)
"""


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def devnet(home):
    devnet = Devnet(home)
    yield devnet
    devnet.down()


def call(url, method, *params):
    return lifecycle.call(urlsplit(url).port, method, *params)


def mine_a_log(url):
    """Gives the new block's time."""
    sent = call(url, "eth_sendTransaction", {"from": FIRST_ACCOUNT, "data": EMIT_A_LOG, "gas": "0x20000"})
    while call(url, "eth_getTransactionReceipt", sent) is None:
        time.sleep(0.01)
    return int(call(url, "eth_getBlockByNumber", "latest", False)["timestamp"], 16)


@contextmanager
def another_command(home):
    """A process that uses the devnet until its input closes."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", USER, home], text=True, process_group=0, **pipes) as user:
        assert user.stdout.readline().startswith("http://127.0.0.1:")
        yield user


@pytest.mark.parametrize(("chain", "chain_id"), [("ganache", 1337), ("anvil", 31337), ("hardhat", 31337)])
def test_every_program_gives_the_same_chain_on_loopback(devnet, chain, chain_id):
    with devnet.running(chain) as url:
        accounts = call(url, "eth_accounts")
        head = call(url, "eth_getBlockByNumber", "latest", False)
        assert int(call(url, "eth_chainId"), 16) == chain_id == devnet.status().chain_id
        assert (accounts[0].lower(), len(accounts)) == (FIRST_ACCOUNT, 40)
        assert int(call(url, "eth_getBalance", accounts[-1], "latest"), 16) == 10**22
        assert int(head["gasLimit"], 16) == 30_000_000
        assert "withdrawalsRoot" in head  # shanghai has this, and no blobs
        assert not int(head.get("excessBlobGas") or "0", 16)
        sockets = psutil.Process(devnet.status().pid).connections()
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        pid = devnet.status().pid
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("chain", ["ganache", "anvil"])
def test_a_restart_keeps_the_program_port_and_logs_and_time_moves_on(devnet, chain):
    url = devnet.up(chain)
    mine_a_log(url)
    devnet.down()
    time.sleep(2)
    restarted = int(time.time())
    assert devnet.up() == url
    assert restarted <= mine_a_log(url) <= time.time() + 1

    def mine_at_the_first_chance():
        with suppress(OSError):
            return mine_a_log(url)

    call(url, "evm_increaseTime", 3600)
    ahead = mine_a_log(url)
    devnet.down()
    with ThreadPoolExecutor() as threads:
        waiting_daemon = threads.submit(wait_for, mine_at_the_first_chance, every=0.001)
        devnet.up()
    assert mine_a_log(url) >= waiting_daemon.result() >= ahead > time.time()
    assert int(str(call(url, "evm_increaseTime", 0)), 0) > 3000  # how `Chain.now` reads the clock
    assert len(call(url, "eth_getLogs", {"fromBlock": "0x0"})) == 5


def test_ganache_keeps_its_blocks_through_kill_9(devnet):
    mine_a_log(devnet.up())
    killed = psutil.Process(devnet.status().pid)
    killed.kill()
    killed.wait()
    assert not devnet.status().running
    assert len(call(devnet.up(), "eth_getLogs", {"fromBlock": "0x0"})) == 1


def test_a_recycled_process_id_is_never_signalled(devnet, home):
    devnet.up("anvil")
    devnet.down()
    record = home / "devnet" / "process.json"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        record.write_text(json.dumps(json.loads(record.read_text()) | {"pid": bystander.pid}))
        devnet.down()
        devnet.up()
        assert devnet.status().pid not in (None, bystander.pid)
    assert bystander.returncode == 0


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_devnet_after_the_command_has_cleaned_up(devnet, home, sent):
    with another_command(home) as user:
        pid = devnet.status().pid
        os.killpg(user.pid, sent)  # as a terminal does
        assert user.stdout.readline() == f"{hex(31337)}\n"
    assert not psutil.pid_exists(pid)


def test_the_last_command_out_stops_it(devnet, home):
    with another_command(home) as first, devnet.running() as url:
        first.communicate()
        assert mine_a_log(url)
    assert not devnet.status().running


def test_the_next_command_stops_what_a_killed_one_left(devnet, home):
    with another_command(home) as user:
        user.kill()
    left = devnet.status().pid
    with devnet.running():
        assert devnet.status().pid == left
    assert not devnet.status().running


def test_up_makes_it_stay(devnet):
    with devnet.running("anvil") as url:
        assert devnet.up() == url
    with devnet.running():
        pass
    assert devnet.status().url == url


def test_a_taken_port_is_refused_if_asked_for_and_avoided_if_only_remembered(devnet):
    port = urlsplit(devnet.up("anvil")).port
    devnet.down()
    with socket.create_server(("127.0.0.1", port)):
        with pytest.raises(BadInput, match=f"port {port}.*another --port"):
            devnet.up(port=port)
        assert urlsplit(devnet.up()).port != port


def test_a_chosen_port_is_kept_for_its_server():
    port = lifecycle.choose_port(None, None)
    with socket.socket() as passer_by, pytest.raises(OSError, match="in use"):
        passer_by.bind(("127.0.0.1", port))
    socket.create_server(("127.0.0.1", port)).close()


def test_a_home_keeps_to_one_program(devnet):
    devnet.up("anvil")
    with pytest.raises(BadInput, match=r"made by anvil.*another --home"), devnet.running("ganache"):
        pass
    assert devnet.status().running


def test_a_program_that_dies_at_start_points_to_its_log(devnet, home):
    devnet.up("anvil")
    devnet.down()
    (home / "devnet" / "chain" / "state.json").write_text("{")
    with pytest.raises(VagusError, match=r"anvil did not start; see .*chain\.log"):
        devnet.up()


def test_a_failed_install_gives_the_cause_and_the_cure(cli, tmp_path):
    offline = {
        "XDG_CACHE_HOME": str(tmp_path),
        "npm_config_cache": str(tmp_path),
        "npm_config_offline": "true",
    }
    result = cli("devnet", "up", env=offline)
    assert result.returncode == 1
    assert "could not install ganache" in result.stderr
    assert "check the network" in result.stderr


@pytest.mark.slow
def test_a_deleted_program_is_installed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pattern = "@foundry-rs/anvil-*/bin/anvil"
    programs.install("anvil", pattern).unlink()
    assert programs.install("anvil", pattern).exists()


def test_the_command_goes_up_and_down(cli, devnet, home):
    assert cli("devnet", "status", "--json").json()["running"] is False
    assert cli("devnet", "down").returncode == 0
    assert not home.exists()
    url = cli("devnet", "up", "--chain", "anvil", "--json").json()["url"]
    assert mine_a_log(url)
    assert url in cli("devnet", "status").stdout
    assert cli("devnet", "down", "--json").json()["running"] is False
