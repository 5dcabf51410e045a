"""Who gets in, and what becomes of a connection that breaks the rules."""

import asyncio
import random
from contextlib import suppress

import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.daemons.fuzzing import MESSAGES, mutate
from tests.daemons.network import answers_of, in_event_loop, make_task
from tests.support.models import Breakable
from tests.support.waits import until
from vagusmaker.evidence.remote import GatewayStore
from vagusmaker.evidence.store import RAW, EvidenceUnavailable, cid_of, from_digest
from vagusmaker.keys import sign_digest
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.window import StepVotes
from vagusmaker.retry import RetryPolicy
from vagusmaker_agents.network import server, wire
from vagusmaker_agents.network.client import dial
from vagusmaker_agents.network.wire import (
    MAX_REPLY_BYTES,
    RESPONSES,
    SUBPROTOCOL,
    Answers,
    Ask,
    Declined,
    Proof,
    Sign,
    Welcome,
    challenge_relay,
    encode,
    greet_node,
    handshake_digest,
)

FIRST_MOVE = b"\1\0\2"


async def is_served(network, relay, seat):
    question = Question(0, network.kind.start())
    return await answers_of(relay.transport, network.address(seat), question) == [FIRST_MOVE]


async def listen(network, handler):
    serving = await network.enter_async_context(serve(handler, "127.0.0.1", 0, subprotocols=[SUBPROTOCOL]))
    return f"ws://127.0.0.1:{serving.sockets[0].getsockname()[1]}"


def seal_bytes(channel, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wire, "encode", bytes)
        return channel.seal(data)


@in_event_loop
async def test_only_a_fresh_proof_by_the_seats_key_for_this_task_and_relay_gets_in(network):
    task = network.create()
    relay = await network.relay(work=False)
    voter, stranger, named = map(network.session.account, ("voter0", "voter9", "relay"))

    with pytest.raises(ConnectionClosed, match="holds no seat"):
        await network.seated(9)
    with pytest.raises(ConnectionClosed, match="serves only task"):
        await challenge_relay(
            await network.connect(), make_task(network.session), voter.address, named.address
        )

    async def prove(account=voter, to=named.address, by_relay=False, replay=None, **changes):
        connection = await network.connect()
        _, hello, challenge = await challenge_relay(connection, task, voter.address, named.address)
        digest = handshake_digest(hello._replace(**changes), to, challenge.public_key, by_relay)
        proof = replay or Proof(sign_digest(account, digest))
        await connection.send(encode(proof))
        await connection.recv()
        return proof

    used = await prove()
    forgeries = [{"account": stranger}, {"to": stranger.address}, {"by_relay": True}, {"replay": used}]
    for forgery in [*forgeries, {"task": task.id + 1}, {"domain": bytes(32)}, {"public_key": bytes(32)}]:
        with pytest.raises(ConnectionClosed, match="not signed by"):
            await prove(**forgery)
    assert relay.transport.connected == [voter.address]

    for options in ({"subprotocols": ["vagusmaker.1"]}, {"subprotocols": [SUBPROTOCOL], "origin": "null"}):
        with pytest.raises(InvalidStatus):
            await connect(network.url, proxy=None, **options)


@in_event_loop
async def test_a_node_does_nothing_for_a_server_that_is_not_the_named_relay(network):
    network.create()
    impostor = await network.relay(work=False, key="voter9")
    node = await network.node(0)
    await until(lambda: "not the task's relay" in node.troubles.now.get("relay", ""))
    assert not impostor.transport.connected
    assert node.client.requests == node.node.replies == 0


@in_event_loop
async def test_a_stranger_who_passes_the_proofs_along_can_neither_read_nor_ask(network):
    network.create()
    relay = await network.relay(work=False)
    seen, victims = [], []

    async def pipe(source, target):
        with suppress(ConnectionClosed):
            async for data in source:
                seen.append(data)
                await target.send(data)
        await target.close()

    async def between(victim):
        victims.append(victim)
        async with dial(network.url) as upstream:
            await asyncio.gather(pipe(victim, upstream), pipe(upstream, victim))

    node = await network.node(0, url=await listen(network, between))
    assert await is_served(network, relay, 0)
    assert not any(b"Answers" in data or network.kind.start() in data for data in seen)

    for forged in (seen[-2], encode(Ask(5, 0, network.kind.start(), b"", b"", 0, 2, 3))):
        victim = victims[-1]
        await victim.send(forged)
        await victim.wait_closed()
        await until(lambda victim=victim: victims[-1] is not victim and node.client.connected)
    assert node.client.requests == node.node.replies == 1


@in_event_loop
async def test_a_bad_message_closes_its_connection_and_harms_no_other(network):
    network.create()
    relay = await network.relay(work=False)
    honest = await network.node(0)
    await until(lambda: honest.client.connected)
    link = relay.transport.seats[network.address(0)].link

    async def flood(connection, _):
        for _ in range(200):
            await connection.pong()

    faults = [
        lambda connection, _: connection.send(b"\xc1"),
        lambda connection, _: connection.send("text"),
        lambda connection, _: connection.send(bytes(MAX_REPLY_BYTES + 1)),
        lambda connection, _: connection.send([b""] + [b"a"] * 200),
        lambda connection, channel: connection.send(
            channel.seal(Answers(0, (), 8)) if channel else bytes(513)
        ),
        lambda connection, channel: connection.send(
            channel.seal(Welcome()) if channel else encode(Answers(0, (), 8))
        ),
        flood,
    ]
    for fault in faults:
        for connection, channel in ((await network.connect(), None), await network.seated(1)):
            with suppress(ConnectionClosed):
                await fault(connection, channel)
            await connection.wait_closed()
        assert await is_served(network, relay, 0)
    assert relay.transport.seats[network.address(0)].link is link


@in_event_loop
async def test_idle_strangers_make_room_for_a_node_and_are_cut_off_in_time(network, monkeypatch):
    network.create()
    relay = await network.relay(work=False)
    monkeypatch.setattr(server, "MAX_STRANGERS", 5)
    idle = [await asyncio.open_connection("127.0.0.1", network.port) for _ in range(8)]
    assert [await reader.read() for reader, _ in idle[:3]] == [b""] * 3
    await network.node(0)
    assert await is_served(network, relay, 0)

    monkeypatch.setattr(server, "HANDSHAKE_SECONDS", 0.2)
    idle.append(await asyncio.open_connection("127.0.0.1", network.port))
    assert await idle[-1][0].read() == b""
    assert await is_served(network, relay, 0)
    for _, writer in idle:
        writer.close()


@in_event_loop
async def test_a_flood_that_has_left_keeps_nobody_waiting(network):
    network.create()
    relay = await network.relay(work=False)
    turns = []
    relay.server._pace.take = lambda: turns.append(1) or 0
    async with relay.server._queue:
        for number in range(20):
            _, writer = await asyncio.open_connection("127.0.0.1", network.port)
            writer.write(b"GET / HTTP/1.1\r\nHost: relay\r\n\r\n")
            await until(lambda number=number: len(relay.server._queue._waiters or ()) > number)
            writer.close()
        await until(lambda: not relay.server.strangers)
    await network.seated(0)
    assert len(turns) == 1


@in_event_loop
async def test_a_seat_hears_nothing_of_anothers_answer(network):
    network.create()
    relay = await network.relay(work=False)
    honest, (spy, channel) = await network.node(0), await network.seated(1)
    start = network.kind.start()
    asking = asyncio.gather(
        *(answers_of(relay.transport, network.address(seat), Question(0, start)) for seat in (0, 1))
    )
    ask = channel.open(await spy.recv(), Ask)
    assert ask[1:] == (0, start, b"", b"", 0, 1, 1)
    await until(lambda: honest.node.replies)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(spy.recv(), 0.3)
    await spy.send(channel.seal(Answers(ask.id, (b"",), 8)))
    assert await asking == [[FIRST_MOVE], [b""]]


@in_event_loop
async def test_the_port_serves_this_tasks_blocks_and_no_others(network):
    other = make_task(network.session, Hanoi(9))
    task = network.create()
    relay = await network.relay(work=False)
    large = random.Random(1).randbytes(2**20 - 1)
    relay.relay.store.put([(cid_of(large, RAW), large)])
    get = GatewayStore(f"http://127.0.0.1:{network.port}").get

    assert await asyncio.to_thread(get, from_digest(task.terms.spec))
    assert (
        await asyncio.to_thread(get, cid_of(large, RAW))
        == large
        == network.session.store.get(cid_of(large, RAW))
    )
    assert network.session.store.get(from_digest(other.terms.spec))
    with pytest.raises(EvidenceUnavailable, match="404"):
        await asyncio.to_thread(get, from_digest(other.terms.spec))
    for path in ("/ipfs/../../keys", "/ipfs/", "/", "/ipfs/%00"):
        reader, writer = await asyncio.open_connection("127.0.0.1", network.port)
        writer.write(f"GET {path} HTTP/1.1\r\nHost: relay\r\n\r\n".encode())
        assert (await reader.readline()).startswith(b"HTTP/1.1 4")
        writer.close()


@in_event_loop
async def test_fuzzed_messages_never_stop_the_relay(network, caplog):
    task = network.create()
    relay = await network.relay(work=False)
    await network.node(0)
    chance = random.Random(11)
    hello = MESSAGES[0]._replace(domain=task.deployment.domain, task=task.id, voter=network.address(1))
    for _ in range(100):
        async with dial(network.url) as connection:
            await connection.send(mutate(chance, hello))
            await connection.send(mutate(chance, MESSAGES[2]))
            await connection.wait_closed()
    assert network.address(1) not in relay.transport.connected

    async def misbehave():
        while True:
            connection, channel = await network.seated(1)
            with suppress(ConnectionClosed):
                async for data in connection:
                    request = channel.open(data, Ask, Sign)
                    response = Answers(0, (FIRST_MOVE,), 8) if isinstance(request, Ask) else MESSAGES[7]
                    await connection.send(
                        seal_bytes(channel, mutate(chance, response._replace(id=request.id)))
                    )

    network.start("fuzzer", misbehave())
    window = task.window(task.view(), [StepVotes(1, FIRST_MOVE)])
    for _ in range(30):
        await is_served(network, relay, 1)
        assert await relay.relay._collect(window, {1: network.address(1)}) == []
    assert relay.server.refused > 150
    assert await is_served(network, relay, 0)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@in_event_loop
async def test_fuzzed_requests_never_stop_a_node(network, monkeypatch):
    monkeypatch.setattr("vagusmaker_agents.network.client.RECONNECT", RetryPolicy([0.001]))
    task, chance = network.create(), random.Random(12)
    ask = Ask(1, 0, network.kind.start(), b"", b"", 0, 1, 2)
    sign = Sign(2, 0, tuple(task.window(task.view(), [StepVotes(2, FIRST_MOVE)])))
    requests = [encode(ask), *(mutate(chance, chance.choice((ask, sign))) for _ in range(300)), encode(ask)]
    responses = []

    async def misbehave(connection):
        hello = wire.decode(await connection.recv(), wire.Hello)
        channel = await greet_node(connection, hello, network.session.account("relay"))
        with suppress(ConnectionClosed):
            await connection.send(channel.seal(Welcome()))
            while requests:
                await connection.send(seal_bytes(channel, requests.pop()))
                responses.append(channel.open(await connection.recv(), *RESPONSES))
            finished.set()

    finished = asyncio.Event()
    await network.node(0, Breakable(network.kind), url=await listen(network, misbehave))
    await finished.wait()
    assert responses[0][:2] == responses[-1][:2] == (1, (FIRST_MOVE,) * 2)
    assert 20 < sum(isinstance(response, Declined) for response in responses) < len(responses) < 300
