import shlex
import textwrap

import pytest

from vagusmaker.errors import BadInput
from vagusmaker_runner.invites import Invite, parse_relay_url

INVITE = Invite(
    chain_id=8453,
    rpc="https://rpc.example/a?b=c&d",
    contract="0x" + "1" * 40,
    task=7,
    relay="wss://r.example",
)
WORD = INVITE.encode()


def test_an_invite_is_one_word_that_a_shell_leaves_alone():
    assert shlex.quote(WORD) == WORD
    assert Invite.decode(WORD) == INVITE


@pytest.mark.parametrize(
    "pasted",
    [f"  {WORD}\r\n", textwrap.fill(WORD, 40), f"`{WORD}`", f"\u201c{WORD}\u201d", f"\ufeff{WORD}\u00a0"],
    ids=["padded", "folded", "code", "quoted", "invisible"],
)
def test_an_invite_survives_pasting(pasted):
    assert Invite.decode(pasted) == INVITE


def test_no_cut_or_typo_gives_another_invite():
    # The last letter may hold bits that are only padding.
    for place in range(len(WORD) - 1):
        typo = WORD[:place] + ("A" if WORD[place] != "A" else "B") + WORD[place + 1 :]
        for text in (WORD[:place], typo):
            with pytest.raises(BadInput):
                Invite.decode(text)


def test_a_newer_format_is_refused_as_such():
    with pytest.raises(BadInput, match="newer"):
        Invite.decode(WORD.replace("vagus1", "vagus2", 1))


def test_a_pasted_key_is_not_repeated():
    with pytest.raises(BadInput, match="not an invite") as refusal:
        Invite.decode("0x" + "ab" * 32)
    assert "abab" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["", "h:1", "http://h", "ws://", "ws://h:99999", "ws://me:pw@h", "ws://h?k=1"]
)
def test_a_bad_relay_url_is_refused(url):
    with pytest.raises(BadInput, match="ws://HOST:PORT"):
        parse_relay_url(url)
