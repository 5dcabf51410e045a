"""A private development chain for each home."""

from vagusmaker_runner.devnet.lifecycle import Devnet, DevnetStatus

__all__ = ["Devnet", "DevnetStatus"]
