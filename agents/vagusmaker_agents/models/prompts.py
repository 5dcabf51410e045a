"""A prompt as a server is sent it, and its size."""

from vagusmaker.kinds.base import Chat, Prompt

BYTES_PER_TOKEN = 4
# What a chat template puts around each message is about as long as this many bytes of text.
_MESSAGE_BYTES = 16


def as_chat(prompt: Prompt) -> Chat:
    """Lone surrogates, which no server can read, are replaced."""
    text, earlier, schema = Chat(prompt) if isinstance(prompt, str) else prompt
    return Chat(_sendable(text), tuple((role, _sendable(content)) for role, content in earlier), schema)


def messages(chat: Chat) -> list[dict[str, str]]:
    return [{"role": role, "content": content} for role, content in (*chat.earlier, ("user", chat.text))]


def size(chat: Chat) -> int:
    """In bytes. No tokenizer makes more tokens than that. Some providers bill the schema too."""
    texts = (chat.text, *(content for _, content in chat.earlier))
    return sum(len(text.encode()) + _MESSAGE_BYTES for text in texts) + len(chat.schema)


def estimate_tokens(prompt: Prompt) -> float:
    return size(as_chat(prompt)) / BYTES_PER_TOKEN


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode()
