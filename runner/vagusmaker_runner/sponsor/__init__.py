"""What a sponsor does, as blocking functions that return data. `Sponsor` offers them to async programs."""

from vagusmaker_runner.sponsor.client import Sponsor

__all__ = ["Sponsor"]
