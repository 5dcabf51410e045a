import sys
from pathlib import Path

import click

from vagusmaker.keys import Keystore, is_dev_key, is_keystore, parse_key, read_secret
from vagusmaker_cli.options import common
from vagusmaker_cli.output import Output, password_for
from vagusmaker_runner.home import Home


@click.group("keys")
def command() -> None:
    """Make, import and list encrypted keys.

    The password comes from the file named in VAGUSMAKER_PASSWORD_FILE, from VAGUSMAKER_PASSWORD, or from
    a prompt. Brownie and geth read the same keystore files.
    """


@command.command("new")
@click.argument("name", default="default")
@common
def new(name: str, home: Path, out: Output) -> None:
    """Make a key. NAME defaults to "default"."""
    keystore = _keystore_for_new(name, home)
    account = keystore.new(name, password_for(name, new=True))
    _report(keystore, name, account.address, out)


@command.command("import")
@click.argument("name", default="default")
@click.argument("file", default="-")
@common
def import_key(name: str, file: str, home: Path, out: Output) -> None:
    """Store a keystore, or a private key in hexadecimal.

    Without FILE, it is read from standard input or a hidden prompt. A keystore keeps its password, even
    an empty one. A private key needs a password that is not empty.
    """
    keystore = _keystore_for_new(name, home)
    if file != "-":
        text = read_secret(Path(file).expanduser(), "the key file")
    elif sys.stdin.isatty():
        text = click.prompt("Private key", hide_input=True, err=True)
    else:
        text = read_secret(sys.stdin.buffer, "standard input")
    if not is_keystore(text):
        parse_key(text)  # refuse a bad key before asking for a password
    password = password_for(name, new=not is_keystore(text))
    account = keystore.import_text(name, text, password)
    if not password:
        out.say(
            "This keystore's password is empty, so anyone who can read the file can use the key. "
            "To sign with it, press Enter at the prompt or set VAGUSMAKER_PASSWORD=''."
        )
    if is_dev_key(account.address):
        out.say("Everyone knows this development key, so it works only on a devnet.")
    _report(keystore, name, account.address, out)


@command.command("list")
@common
def list_keys(home: Path, out: Output) -> None:
    """Show each key's name and address."""
    keys = Keystore(Home(home).keys).list()
    table = out.table(("Name", "Address"), [(key.name, key.address or "not stated") for key in keys])
    out.result(
        {"keys": [key._asdict() for key in keys]},
        table if keys else "There are no keys. Make one with `vagusmaker keys new`.",
    )


def _keystore_for_new(name: str, path: Path) -> Keystore:
    home = Home(path)
    keystore = Keystore(home.keys)
    keystore.require_free(name)
    home.create()
    return keystore


def _report(keystore: Keystore, name: str, address: str, out: Output) -> None:
    file = keystore.path(name)
    out.result(
        {"name": name, "address": address, "file": str(file)},
        f"The key {name} has the address {address}.\nBack up {file} and its password.",
    )
