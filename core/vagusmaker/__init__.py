"""The VagusMaker library: protocol, task kinds, chain client, evidence and audit. Programs import only this."""

from vagusmaker.ask import Ask, Undecided

__all__ = ["Ask", "Undecided"]
