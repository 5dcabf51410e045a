"""`task admit`, `invite`, `evict`, `leave` and `relay`."""

import json

from eth_account import Account

from tests.support.chains import take_back
from vagusmaker.chain.artifacts import all_artifacts
from vagusmaker.chain.contract import Call
from vagusmaker.keys import dev_account
from vagusmaker_runner.invites import DEFAULT_RELAY_URL, Invite
from vagusmaker_runner.transactions import BAD_INPUT, TOO_EARLY


def test_admit_seats_funds_and_invites_once(desk):
    task = desk.create("--voters", 3)
    voters = [Account.create().address for _ in range(3)]
    typed = (voters[0].lower(), f" {voters[1]}\n", voters[2], voters[0])
    admitted = desk.json("task", "admit", 1, *typed, "--relay-url", "wss://relay.example/")
    assert list(task.view().voters) == admitted["admitted"] == voters
    assert all(map(desk.chain.balance, voters))
    assert Invite.decode(admitted["invite"]) == Invite(
        chain_id=31337,
        rpc=desk.url,
        contract=task.deployment.manager.address,
        task=1,
        relay="wss://relay.example",
    )

    head = desk.chain.head()
    again = desk.run("task", "admit", 1, voters[0])
    assert desk.chain.head() == head
    assert again.stdout == desk.run("task", "invite", 1).stdout
    assert Invite.decode(again.stdout).relay == "wss://relay.example"


def invited(desk, *words):
    invite = Invite.decode(desk.json("task", *words)["invite"])
    return invite.relay, invite.rpc


def test_the_urls_of_an_invite_are_remembered_for_the_task_and_its_relay(desk):
    desk.create()
    first, rpc = "wss://first.example", "https://rpc.example"
    desk.json("task", "admit", 1, "voter3", "--relay-url", first, "--public-rpc", rpc, "--calldata")
    desk.refuses("task", "admit", 1, "voter3", "--relay-url", "ws://no", "--key", "relay", cause="only")
    assert invited(desk, "invite", 1) == invited(desk, "admit", 1, "voter4") == (first, rpc)

    assert "--relay-url URL" in desk.run("task", "relay", 1, "voter9").stderr
    assert invited(desk, "invite", 1) == (DEFAULT_RELAY_URL, rpc)
    desk.json("task", "invite", 1, "--relay-url", "wss://second.example")
    assert invited(desk, "invite", 1) == ("wss://second.example", rpc)
    desk.json("task", "relay", 1, "relay")
    assert invited(desk, "invite", 1) == (first, rpc)
    desk.json("task", "relay", 1, "voter8", "--relay-url", "wss://third.example")
    assert invited(desk, "invite", 1) == ("wss://third.example", rpc)


def test_another_task_with_the_same_number_and_address_inherits_no_url(desk):
    desk.json("deploy")
    snapshot = desk.chain.request("evm_snapshot")
    desk.create()
    desk.json("task", "invite", 1, "--relay-url", "wss://old.example", "--public-rpc", "https://old.example")
    take_back(desk.chain, snapshot)
    assert desk.create("--voters", 5).id == 1
    assert invited(desk, "invite", 1) == (DEFAULT_RELAY_URL, desk.url)


def test_too_few_seats_are_warned_of(desk):
    desk.create("--voters", 3)
    assert "waits until 2 seats" in desk.run("task", "admit", 1, "voter0").stderr


def test_a_lone_seat_is_warned_of(desk):
    desk.create("--voters", 1)
    assert "alone" in desk.run("task", "admit", 1, "voter0").stderr


def test_evict_leave_and_relay(desk):
    task = desk.create()
    desk.json("task", "evict", 1, "voter0")
    desk.json("task", "leave", 1, "--key", "voter1")
    shown = desk.json("task", "show", 1)
    assert [seat["voter"] for seat in shown["roster"]] == [dev_account(10).address]
    assert [each["reason"] for each in shown["former"]] == ["evicted", "left"]

    desk.json("task", "relay", 1, "--direct")
    assert Invite.decode(desk.json("task", "invite", 1)["invite"]).relay is None
    relay = desk.new_key("mine")
    desk.json("task", "relay", 1, "mine")
    assert task.view().relay == relay


def test_refusals_name_the_cause_and_send_nothing(desk):
    desk.create()
    many = [Account.create().address for _ in range(30)]
    for words, cause in [
        (("show", 2), "there is no task 2"),
        (("cancel", 0), "there is no task 0"),
        (("result", 2**300), "there is no task"),
        (("show", "one"), "not a valid integer"),
        (("admit", 1, "voter3", "--key", "governor"), "only the task's sponsor may"),
        (("cancel", 1, "--key", "voter0"), "only the task's sponsor or the governor may"),
        (("admit", 1, *many), "at most 32 seats"),
        (("admit", 1, "voter3", "--relay-url", "http://relay.example"), "ws://HOST:PORT"),
        (("admit", 1, "voter0", "--calldata"), "no call to make"),
        (("evict", 1, "voter3"), "has no seat"),
        (("leave", 1), "no key named default"),
        (("leave", 1, "--key", "voter3"), "has no seat"),
        (("relay", 1), "either"),
        (("resolve", 1, "1 0 2"), "nothing to decide"),
        (("reopen", 1, "--calldata"), "nothing to decide"),
    ]:
        desk.refuses("task", *words, cause=cause)


def test_calldata_needs_no_key_and_is_the_real_call(desk, public):
    task = desk.create()
    head, contract = desk.chain.head(), task.deployment.manager.address
    printed = public.json("task", "cancel", 1, "--contract", contract, "--calldata")
    assert desk.chain.head() == head
    desk.session().sender("governor").send(
        Call(printed["to"], bytes.fromhex(printed["data"][2:]), printed["value"])
    )
    assert task.view().closes_at


def test_every_explanation_fits_an_error_of_the_contracts():
    entries = (entry for artifact in all_artifacts() for entry in artifact.abi)
    errors = {entry["name"]: entry["inputs"] for entry in entries if entry["type"] == "error"}
    for name, words in (BAD_INPUT | TOO_EARLY).items():
        arguments = [1 if field["type"].startswith("uint") else json.dumps(field) for field in errors[name]]
        assert "; " in words.format(*arguments)
