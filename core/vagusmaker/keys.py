"""Keys: the well-known ones of devnets, signatures that the contracts accept, and encrypted keystores."""

import hashlib
import json
import math
import os
import re
import tempfile
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from coincurve import PrivateKey, PublicKey
from eth_account import Account
from eth_account.hdaccount import key_from_seed
from eth_account.signers.local import LocalAccount
from eth_utils.address import is_hex_address, to_checksum_address

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.protocol.answers import keccak

DEV_MNEMONIC = "test test test test test test test test test test test junk"
DEV_ACCOUNTS = 40
PUBLIC_MNEMONICS = (
    DEV_MNEMONIC,
    "myth like bonus scare over problem client lizard pioneer submit female collect",  # ganache -d
    "brownie",
)
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
MAX_SECRET_BYTES = 64 << 10
MAX_KDF_WORK = 1 << 23  # four times geth's standard strength
KEY_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class BadSignature(VagusError):
    """The contracts would recover no signer from these bytes."""


def dev_account(index: int) -> LocalAccount:
    """One of the accounts that a devnet funds."""
    if not 0 <= index < DEV_ACCOUNTS:
        raise BadInput(f"a devnet has accounts 0 to {DEV_ACCOUNTS - 1}, and no account {index}")
    return _derive(DEV_MNEMONIC, index)


def is_dev_key(address: str) -> bool:
    """Whether this address's private key is publicly known."""
    known = (_derive(mnemonic, index) for mnemonic in PUBLIC_MNEMONICS for index in range(DEV_ACCOUNTS))
    return any(account.address.lower() == address.lower() for account in known)


@cache
def _seed(mnemonic: str) -> bytes:
    # BIP-39 without its check on the words, which Brownie's mnemonic would fail.
    return hashlib.pbkdf2_hmac("sha512", mnemonic.encode(), b"mnemonic", 2048)


@cache
def _derive(mnemonic: str, index: int) -> LocalAccount:
    account: LocalAccount = Account.from_key(key_from_seed(_seed(mnemonic), f"m/44'/60'/0'/0/{index}"))
    return account


def sign_digest(account: LocalAccount, digest: bytes) -> bytes:
    """65 bytes: r, s and v."""
    signature = PrivateKey(bytes(account.key)).sign_recoverable(digest, hasher=None)
    return signature[:64] + bytes([27 + signature[64]])


def recover(digest: bytes, signature: bytes) -> str:
    """The signer's address. Raises BadSignature wherever OpenZeppelin's ECDSA reverts."""
    if len(signature) != 65 or signature[64] not in (27, 28):
        raise BadSignature("a signature must be 65 bytes that end in 27 or 28")
    if int.from_bytes(signature[32:64]) > CURVE_ORDER // 2:
        raise BadSignature("the signature is not in standard form: its `s` value is too high (EIP-2)")
    try:
        compact = signature[:64] + bytes([signature[64] - 27])
        key = PublicKey.from_signature_and_message(compact, digest, hasher=None)
    except ValueError:
        raise BadSignature("the signature matches no key") from None
    return to_checksum_address(keccak(key.format(compressed=False)[1:])[12:])


class StoredKey(NamedTuple):
    name: str
    address: str | None  # a keystore need not state it


class Keystore:
    """A folder of version 3 keystores, NAME.json each, as geth and Brownie read them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, name: str) -> Path:
        if not KEY_NAME.fullmatch(name) or _looks_like_key(name):
            raise BadInput("a key name must be 1 to 64 letters, digits, - or _, and not the private key")
        return self.folder / f"{name}.json"

    def require_free(self, name: str) -> None:
        if self.path(name).exists():
            raise _taken(name)

    def require(self, name: str) -> None:
        if not self.path(name).exists():
            raise BadInput(f"there is no key named {name}; make one with `vagusmaker keys new {name}`")

    def new(self, name: str, password: str) -> LocalAccount:
        return self.add(name, Account.create().key, password)

    def add(self, name: str, key: bytes | str, password: str) -> LocalAccount:
        """Stores a raw private key, given as bytes or in hexadecimal."""
        self.require_free(name)
        account = parse_key(key)
        if not password:
            raise BadInput("the password is empty; choose one")
        return self._store(name, account, password)

    def import_text(self, name: str, text: str, password: str) -> LocalAccount:
        """Stores a raw key in hexadecimal, or a keystore that `password` opens, even an empty password."""
        if not is_keystore(text):
            return self.add(name, text, password)
        self.require_free(name)
        return self._store(name, parse_key(_decrypt(text, password, name)), password)

    def load(self, name: str, password: str) -> LocalAccount:
        self.require(name)
        return parse_key(_decrypt(read_secret(self.path(name), f"the key {name}"), password, name))

    def list(self) -> list[StoredKey]:
        files = sorted(file for file in self.folder.glob("*.json") if KEY_NAME.fullmatch(file.stem))
        return [StoredKey(file.stem, _stated_address(file)) for file in files]

    def _store(self, name: str, account: LocalAccount, password: str) -> LocalAccount:
        keystore = Account.encrypt(account.key, password)
        # eth-keyfile drops the IV's leading zero bytes, and geth cannot read the result.
        cipher = keystore["crypto"]["cipherparams"]
        cipher["iv"] = cipher["iv"].zfill(32)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The draft is owner-only. A hard link publishes it atomically, and never replaces a key.
            with tempfile.NamedTemporaryFile("w", dir=self.folder) as draft:
                json.dump(keystore, draft)
                draft.flush()
                os.fsync(draft.fileno())
                try:
                    os.link(draft.name, self.path(name))
                except FileExistsError:
                    raise _taken(name) from None
            # The address is about to be shared, so the directory entry must also survive a power cut.
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise VagusError(f"cannot save the key in {self.folder}: {error.strerror}") from None
        return account


def is_keystore(text: str) -> bool:
    return text.lstrip().startswith("{")


def parse_key(key: bytes | str) -> LocalAccount:
    digits = key.hex() if isinstance(key, bytes) else key.strip()
    if not _looks_like_key(digits) or not 0 < int(digits, 16) < CURVE_ORDER:
        raise BadInput("that is not a private key; pass 64 hexadecimal digits or a keystore file")
    account: LocalAccount = Account.from_key(int(digits, 16).to_bytes(32))
    return account


def read_secret(source: Path | BinaryIO, what: str) -> str:
    """The text of a file or stream. Errors say `what`, not the path, which may be a mistyped secret."""
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as stream:
            data = stream.read(MAX_SECRET_BYTES + 1)
        if len(data) > MAX_SECRET_BYTES:
            raise BadInput(f"{what} is over {MAX_SECRET_BYTES >> 10} KiB; check that it is the right file")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot read {what}: {error.strerror}; pass the path of a readable file") from None
    except UnicodeError:
        raise BadInput(f"{what} is not UTF-8 text; save it as UTF-8") from None


def _looks_like_key(text: str) -> bool:
    return re.fullmatch(r"(0[xX])?[0-9a-fA-F]{64}", text) is not None


def _taken(name: str) -> BadInput:
    return BadInput(f"a key named {name} exists already; choose another name")


def _decrypt(text: str, password: str, name: str) -> bytes:
    try:
        keystore: Any = json.loads(text)
        if (version := keystore["version"]) != 3:
            raise BadInput(f"the keystore for {name} has version {version!r}; only version 3 can be read")
        # The cost of scrypt (n, r, p) or PBKDF2 (c).
        settings = (keystore.get("crypto") or keystore["Crypto"])["kdfparams"]
        if not math.prod(abs(float(settings.get(factor, 1))) for factor in "nrpc") <= MAX_KDF_WORK:
            raise BadInput(f"the keystore for {name} would take too long to open; use a backup")
        return bytes(Account.decrypt(keystore, password))
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError) as error:
        if str(error) == "MAC mismatch":
            empty = "" if password else "; the one given was empty"
            raise BadInput(f"wrong password for the key {name}{empty}") from None
        raise BadInput(f"the keystore for {name} is damaged, or is not a keystore; use a backup") from None


def _stated_address(file: Path) -> str | None:
    try:
        address = json.loads(read_secret(file, file.name))["address"]
    except (BadInput, ValueError, KeyError, TypeError):
        return None
    return to_checksum_address(address) if is_hex_address(address) else None
