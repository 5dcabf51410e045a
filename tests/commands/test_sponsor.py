"""`Sponsor`: the sponsor's actions from an async program."""

import asyncio
import subprocess
import sys
import threading

import pytest

from tests.commands.desk import HANOI, PASSWORD
from tests.commands.test_deciding import CHAIN
from tests.support.models import Scripted
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput, Paused, VagusError
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor import Sponsor

VOTERS = ["voter0", "voter1", "voter2"]
# The command would read this as a JSON string. A program's answer is plain text.
QUOTED = '"two\\nlines"'


def use(program, **settings):
    async def main():
        async with Sponsor(**settings) as sponsor:
            return await program(sponsor)

    return asyncio.run(main())


def test_a_program_funds_a_task_resolves_its_split_and_collects(desk):
    desk.write("word\none\ntwo\nthree\n", "rows.csv")
    notes = []

    async def program(sponsor):
        contract = (await sponsor.deploy())["contract"]
        task = (await sponsor.create(desk.write(CHAIN), seats=3))["task"]
        admitted = await sponsor.admit(task, VOTERS, relay_url="wss://relay.example")
        invite = Invite.decode((await sponsor.invite(task))["invite"])
        assert (len(admitted["admitted"]), invite.contract, invite.relay) == (
            3,
            contract,
            "wss://relay.example",
        )

        async def work(*replies):
            models = [
                Scripted(lambda question, own=own: f"={own if question.step == 1 else 'same'}")
                for own in replies
            ]
            await asyncio.to_thread(desk.work, desk.session().task(task), models)

        await work("a", "b", QUOTED)
        shown = await sponsor.show(task)
        assert shown == desk.json("task", "show", task)
        assert {each["answer"] for each in shown["split"]["candidates"]} == {"a", "b", QUOTED}
        with pytest.raises(Paused, match="still split"):
            await sponsor.resume(task)
        with pytest.raises(BadInput, match="split now is 1"):
            await sponsor.resolve(task, "a", step=0)

        assert (await sponsor.resolve(task, QUOTED, step=1))["status"] == "open"
        desk.chain.skip(61)
        assert (await sponsor.resume(task))["state"] == "SAFE"
        await work("", "", "")
        assert await sponsor.results(task) == ["same", QUOTED, "same"]
        assert [each["status"] for each in await sponsor.tasks()] == ["completed"]
        assert (await sponsor.export_evidence(task, desk.folder / "task.car"))["missing"] == []
        assert (await sponsor.claim())["claimed"] == shown["bounty"]

    use(
        program,
        home=desk.home,
        rpc=desk.url,
        say=lambda note: notes.append((note, threading.current_thread())),
    )
    assert any("Seated" in note for note, _ in notes)
    assert {thread for _, thread in notes} == {threading.main_thread()}


def test_a_program_reopens_changes_the_roster_and_cancels_and_prints_nothing(desk, capfd):
    desk.write("word\none\ntwo\n", "rows.csv")
    task = desk.create("--voters", 3, text=CHAIN)
    desk.json("task", "admit", 1, *VOTERS)
    desk.work(task, [Scripted(lambda _, own=own: f"={own}") for own in "abc"])
    capfd.readouterr()

    async def program(sponsor):
        assert (await sponsor.reopen(1))["step"] == 0
        await asyncio.gather(sponsor.evict(1, "voter2"), sponsor.set_relay(1, None))
        return await sponsor.cancel(1)

    cancelled, view = use(program, home=desk.home, rpc=desk.url), task.view()
    assert (view.attempt, view.voters[2], view.relay) == (1, None, None)
    assert view.closes_at == cancelled["closes_at"] > 0
    assert capfd.readouterr() == ("", "")


def test_a_key_is_opened_without_a_prompt(desk, monkeypatch):
    desk.json("deploy")
    address = desk.new_key("mine")
    monkeypatch.delenv("VAGUSMAKER_PASSWORD")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    where = {"home": desk.home, "rpc": desk.url, "key": "mine"}

    def create(sponsor):
        return sponsor.create(desk.write(HANOI), VOTERS)

    with pytest.raises(BadInput, match="needs a password"):
        use(create, **where)
    assert use(create, password=PASSWORD, **where)["sponsor"] == address


def test_the_loop_runs_during_a_call_and_a_cancelled_call_is_completed(desk, monkeypatch):
    task, send = desk.create(), Sender.send
    sending, proceed = threading.Event(), threading.Event()

    def held(*args, **kwargs):
        sending.set()
        assert proceed.wait(120)
        return send(*args, **kwargs)

    async def program(sponsor):
        call = asyncio.create_task(sponsor.cancel(1))
        await asyncio.to_thread(sending.wait, 120)
        call.cancel()
        proceed.set()

    monkeypatch.setattr(Sender, "send", held)
    use(program, home=desk.home, rpc=desk.url)
    assert task.view().closes_at


def test_the_homes_devnet_runs_for_as_long_as_the_block(tmp_path):
    async def program(sponsor):
        assert Devnet(tmp_path).status().running
        with pytest.raises(BadInput, match="missing"):
            await sponsor.create(tmp_path / "missing.yaml", VOTERS)
        return sponsor

    closed = use(program, home=tmp_path, chain="anvil")
    assert not Devnet(tmp_path).status().running
    with pytest.raises(BadInput, match="not open"):
        asyncio.run(closed.tasks())


def test_a_failure_after_funding_says_that_the_task_exists(desk, monkeypatch):
    def fail(*_):
        raise VagusError("the chain went away")

    monkeypatch.setattr(Session, "give_gas_money", fail)
    with pytest.raises(VagusError, match=r"task 1 was created, but .* went away"):
        use(lambda sponsor: sponsor.create(desk.write(HANOI), VOTERS), home=desk.home, rpc=desk.url)


def test_it_loads_neither_click_nor_rich():
    check = "import sys, vagusmaker_runner.sponsor; print(*{'click', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).split() == []
