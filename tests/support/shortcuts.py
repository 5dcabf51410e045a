"""Uses of a chain that only tests need."""

from vagusmaker.chain.contract import Call
from vagusmaker.chain.delivery import next_nonce, no_money
from vagusmaker.chain.logs import LogCursor


def transfer(sender, to, wei):
    if sender.chain.balance(sender.address) < wei:  # some nodes report this as a bare revert
        raise no_money(sender.chain, sender.address)
    return sender.send(Call(to, b"", wei))


def next_address(sender, offset=0):
    """Where a contract will be if this key deploys it after `offset` other transactions."""
    return sender.address_at(next_nonce(sender.chain, sender.address) + offset)


def read_logs(chain, contracts, first, last, **filters):
    """The contracts' events in blocks `first` to `last`, both included."""
    return LogCursor(chain, contracts, first, **filters).poll(last)
