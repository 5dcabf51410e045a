"""Noticing that Ollama cut a prompt. It answers 200 and says nothing, so only its counts of tokens tell.

Depending on its version, it keeps as much of a long prompt as fills the context, or about half as much.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from vagusmaker.kinds.base import Discard
from vagusmaker_agents.models.base import Reply

FINGERPRINT = "fp_ollama"
ADVICE = "raise OLLAMA_CONTEXT_LENGTH, or the model's num_ctx if it sets one, and restart Ollama"

# Ollama also keeps a prompt's first few tokens.
_MARGIN = 64
# Under half of the smallest context that Ollama has had by default.
_FEWEST_KEPT = 1000
_PADDING = "\n\n" + "pad " * 8


class ContextCheck:
    """`loaded` returns Ollama's `/api/ps`, or None. `count` returns how many tokens of a prompt it reads."""

    def __init__(
        self, model: str, loaded: Callable[[], Awaitable[Any]], count: Callable[[str], Awaitable[int]]
    ) -> None:
        self._names = model.lower(), f"{model.lower()}:latest"
        self._loaded = loaded
        self._count = count
        # Unknown behind a proxy that passes only /v1.
        self._context: int | None = None
        # Every prompt that is cut to one context gets the same count, so each count is tested once.
        self._is_cut: dict[tuple[int | None, int], bool] = {}

    async def checked(self, reply: Reply, prompt: str, read: int) -> Reply:
        """The reply, or its discard. `read` is Ollama's count of the prompt's tokens."""
        context = await self._read_context()
        if context is None:
            is_suspect = read >= _FEWEST_KEPT
        else:
            is_suspect = read >= context - _MARGIN or -1 <= read - context // 2 <= _MARGIN
        if is_suspect and (context, read) not in self._is_cut:
            # Only a prompt that is cut counts the same with more text added.
            self._is_cut[context, read] = await self._count(prompt + _PADDING) == read
        if is_suspect and self._is_cut[context, read]:
            words = f"Ollama read only {read:,} tokens of the prompt; {ADVICE}"
            return Reply(words, 0, discard=Discard.PROMPT_CUT)
        # The last token is never read back, so it needs no room.
        if context and read + reply.tokens - 1 > context:
            words = f"Ollama dropped part of the prompt to fit the reply in {context:,} tokens; {ADVICE}"
            return Reply(words, reply.tokens, discard=Discard.CONTEXT_FULL)
        return reply

    async def _read_context(self) -> int | None:
        """Each time, since Ollama may restart with another. A model that is unloaded keeps its last."""
        match await self._loaded():
            case {"models": list(models)}:
                for model in models:
                    match model:
                        case {"name": str(name), "context_length": int(size)} if name.lower() in self._names:
                            self._context = size or None
        return self._context
