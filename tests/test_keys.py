import json
import os
import random
import stat
import subprocess
import sys
from unittest.mock import Mock

import pytest
from click.testing import CliRunner
from eth_account import Account

from tests.support.command import invoke
from vagusmaker.errors import BadInput
from vagusmaker.keys import CURVE_ORDER, BadSignature, Keystore, dev_account, is_dev_key, recover, sign_digest
from vagusmaker_cli.commands.keys import command
from vagusmaker_cli.output import password_for
from vagusmaker_cli.session import connect

ACCOUNT = Account.from_key(bytes(range(32)))
KEY = ACCOUNT.key.hex()
DIGEST = bytes(range(32, 64))
REAL_ENCRYPT = Account.encrypt


@pytest.fixture(autouse=True)
def quick_and_clean(monkeypatch):
    """Scrypt at full strength takes a second for each use."""
    monkeypatch.setattr(Account, "encrypt", lambda key, password: REAL_ENCRYPT(key, password, iterations=16))
    monkeypatch.delenv("VAGUSMAKER_PASSWORD", raising=False)
    monkeypatch.delenv("VAGUSMAKER_PASSWORD_FILE", raising=False)


@pytest.fixture
def keystore(tmp_path):
    return Keystore(tmp_path / "keys")


@pytest.fixture
def keys(tmp_path):
    def run(*words, stdin=None):
        arguments = [*words, "--home", str(tmp_path), "--json"]
        environment = {"VAGUSMAKER_PASSWORD": "secret"}
        result = CliRunner().invoke(command, arguments, stdin, environment, catch_exceptions=False)
        assert KEY not in result.output
        return json.loads(result.stdout)

    return run


def test_development_keys_are_known():
    assert dev_account(0).address == "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266"
    assert is_dev_key(dev_account(39).address.lower())
    assert is_dev_key("0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1")  # ganache -d
    assert is_dev_key("0x66aB6D9362d4F35596279692F0251Db635165871")  # Brownie
    assert not is_dev_key(ACCOUNT.address)
    with pytest.raises(BadInput):
        dev_account(40)


def test_signatures_match_eth_account():
    source = random.Random(1)
    for digest in (source.randbytes(32) for _ in range(20)):
        signature = sign_digest(ACCOUNT, digest)
        assert signature == ACCOUNT.unsafe_sign_hash(digest).signature
        assert recover(digest, signature) == ACCOUNT.address != recover(DIGEST, signature)


def test_recovery_refuses_what_the_contracts_refuse():
    good = sign_digest(ACCOUNT, DIGEST)
    r, s, v = good[:32], good[32:64], good[64]
    mirrored = r + (CURVE_ORDER - int.from_bytes(s)).to_bytes(32) + bytes([55 - v])
    bad_v = [r + s + bytes([each]) for each in (0, 1, 29)]
    for bad in (mirrored, *bad_v, r + s, good + b"\0", bytes(32) + good[32:], b"\xff" * 32 + good[32:], b""):
        with pytest.raises(BadSignature):
            recover(DIGEST, bad)


@pytest.mark.slow
def test_brownie_reads_a_keystore_at_full_strength(keystore, monkeypatch, tmp_path):
    monkeypatch.setattr(Account, "encrypt", REAL_ENCRYPT)
    account = keystore.new("voter", "pässword")
    assert json.loads(keystore.path("voter").read_text())["crypto"]["kdfparams"]["n"] >= 2**18
    load = "import sys; from brownie import accounts; print(accounts.load(sys.argv[1], 'pässword').address)"
    arguments = [sys.executable, "-c", load, keystore.path("voter")]
    printed = subprocess.check_output(
        arguments, text=True, cwd=tmp_path, env={**os.environ, "HOME": tmp_path}
    )
    assert printed.split()[-1] == account.address


def test_the_iv_keeps_its_leading_zeros_for_geth(keystore, monkeypatch):
    monkeypatch.setattr("eth_keyfile.keyfile.Random.get_random_bytes", lambda size: bytes(range(size)))
    keystore.add("voter", KEY, "secret")
    assert json.loads(keystore.path("voter").read_text())["crypto"]["cipherparams"]["iv"] == KEY[:32]
    assert keystore.load("voter", "secret").key == ACCOUNT.key


def test_a_key_is_private_and_never_overwritten(keystore, monkeypatch):
    account = keystore.new("voter", "secret")
    (file,) = keystore.folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (keystore.folder, file)] == [0o700, 0o600]
    assert account.key.hex() not in file.read_text()

    monkeypatch.setattr(keystore, "require_free", lambda _: None)  # as when two processes race
    with pytest.raises(BadInput, match="exists already"):
        keystore.new("voter", "other")
    assert keystore.load("voter", "secret").key == account.key


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "two words", "x\n", "x" * 65, KEY])
def test_unsafe_names_are_refused(keystore, name):
    with pytest.raises(BadInput, match="name"):
        keystore.new(name, "secret")
    assert not keystore.folder.exists()


def test_a_keystore_without_an_address_and_a_wrong_password(keystore, tmp_path):
    fields = Account.encrypt(KEY, "secret")
    del fields["address"]
    keystore.folder.mkdir()
    keystore.path("bare").write_text(json.dumps(fields))

    with pytest.raises(BadInput, match="wrong password"):
        keystore.load("bare", "guess")
    assert keystore.load("bare", "secret").key == ACCOUNT.key
    keystore.import_text("copy", keystore.path("bare").read_text(), "secret")
    assert keystore.list() == [("bare", None), ("copy", ACCOUNT.address)]


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", '{"version": 3}', '{"version": 4}', '{"address": 1}'])
def test_a_damaged_keystore_is_named_and_hides_no_other(keystore, text):
    keystore.add("good", KEY, "secret")
    keystore.path("bad").write_text(text)
    with pytest.raises(BadInput, match="keystore for bad"):
        keystore.load("bad", "secret")
    assert keystore.list() == [("bad", None), ("good", ACCOUNT.address)]


@pytest.mark.parametrize("setting", [{"p": float("inf")}, {"p": float("nan")}, {"n": 2**40}])
def test_a_keystore_that_would_never_open_is_refused(keystore, setting):
    fields = Account.encrypt(KEY, "secret")
    fields["crypto"]["kdfparams"] |= setting
    with pytest.raises(BadInput, match="too long"):
        keystore.import_text("slow", json.dumps(fields), "secret")


@pytest.mark.parametrize("text", [KEY, f"0x{KEY}\n", f"\ufeff {KEY.upper()}\r\n\r\n"])
def test_import_from_a_file_or_standard_input(keys, tmp_path, text):
    (tmp_path / "key.txt").write_bytes(text.encode())
    assert keys("import", "a", str(tmp_path / "key.txt"))["address"] == ACCOUNT.address
    assert keys("import", "b", stdin=text.encode())["address"] == ACCOUNT.address


@pytest.mark.parametrize("text", ["", KEY[:-1], "0" * 64, "f" * 64, "x" * 100_000])
def test_what_is_no_key_is_refused_and_not_quoted(keys, text):
    with pytest.raises(BadInput) as raised:
        keys("import", "a", stdin=text)
    assert KEY[:-1] not in str(raised.value)


@pytest.mark.parametrize("words", [[KEY], ["a", f"0x{KEY}"]])
def test_a_key_given_as_an_argument_is_refused_and_not_quoted(keys, words):
    with pytest.raises(BadInput) as raised:
        keys("import", *words)
    assert KEY not in str(raised.value)


def test_new_and_list(keys, keystore):
    assert keys("list") == {"keys": []}
    address = keys("new")["address"]
    assert keys("list") == {"keys": [{"name": "default", "address": address}]}
    assert keystore.load("default", "secret").address == address


def test_where_passwords_come_from(monkeypatch, tmp_path):
    with pytest.raises(BadInput, match="VAGUSMAKER_PASSWORD"):
        password_for("voter")
    monkeypatch.setenv("VAGUSMAKER_PASSWORD", "from the variable")
    assert password_for("voter") == "from the variable"
    monkeypatch.setenv("VAGUSMAKER_PASSWORD_FILE", str(tmp_path / "password"))
    with pytest.raises(BadInput, match="cannot read"):
        password_for("voter")
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbffrom the file \r\n")
    assert password_for("voter") == "from the file "


@pytest.fixture(params=["file", "variable", "prompt"])
def empty_password(request, monkeypatch, tmp_path):
    if request.param == "file":
        (tmp_path / "password").write_text("\n")
        monkeypatch.setenv("VAGUSMAKER_PASSWORD_FILE", str(tmp_path / "password"))
    elif request.param == "variable":
        monkeypatch.setenv("VAGUSMAKER_PASSWORD", "")
    else:
        enter_then_give_up = Mock(side_effect=["", "", "", EOFError, EOFError, EOFError])
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        monkeypatch.setattr("click.termui.hidden_prompt_func", enter_then_give_up)


def test_a_keystore_with_an_empty_password_is_imported_and_signs(empty_password, tmp_path, anvil_url):
    (tmp_path / "geth.json").write_text(json.dumps(Account.encrypt(KEY, "")))
    imported = invoke("keys", "import", "open", tmp_path / "geth.json", "--home", tmp_path)
    assert imported.returncode == 0 and "anyone who can read the file" in imported.stderr
    with connect(tmp_path, anvil_url) as session:
        assert session.sender("sponsor", "open").address == ACCOUNT.address


def test_an_empty_password_protects_no_other_key(empty_password, tmp_path, keystore):
    (tmp_path / "raw").write_text(KEY)
    (tmp_path / "locked").write_text(json.dumps(Account.encrypt(KEY, "secret")))
    for words in (["new", "a"], ["import", "a", tmp_path / "raw"], ["import", "a", tmp_path / "locked"]):
        assert invoke("keys", *words, "--home", tmp_path).returncode != 0
    assert keystore.list() == []
