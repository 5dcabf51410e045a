"""Serve a small real model on loopback, for tests and benchmarks: `python -m tools.ollama MODEL`.

MODEL is a Hugging Face chat model in the ChatML format, such as HuggingFaceTB/SmolLM2-360M-Instruct. It is
downloaded and imported once, into the user's cache folder, and served under the same name. A name that ends in
`:q8_0` is quantised to 8 bits, which runs about twice as fast.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
from filelock import FileLock

from vagusmaker.errors import BadInput
from vagusmaker_runner.devnet.lifecycle import choose_port

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vagusmaker" / "ollama"

_START_SECONDS = 60
_MODELFILE = '''FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER stop <|im_start|>
'''


@contextmanager
def serve(model: str, port: int = 0) -> Iterator[str]:
    """Run Ollama with `model` imported, and yield the URL of its OpenAI-compatible API."""
    port = choose_port(port, None)
    CACHE.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {
        # Ollama keeps a key pair in its home; the user's own is left alone.
        "HOME": str(CACHE),
        "OLLAMA_MODELS": str(CACHE / "models"),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        # Pruning at start would delete the blobs that another server is importing.
        "OLLAMA_NOPRUNE": "1",
    }
    with (
        (CACHE / "server.log").open("w") as log,
        subprocess.Popen(["ollama", "serve"], env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_until_ready(server, environment)
            with FileLock(CACHE / "import.lock"):
                if _ollama(environment, "show", model).returncode:
                    _import(model, environment)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _ollama(environment: dict[str, str], *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["ollama", *arguments], env=environment, capture_output=True, text=True)


def _wait_until_ready(server: subprocess.Popen[bytes], environment: dict[str, str]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while _ollama(environment, "list").returncode:
        if server.poll() is not None or time.monotonic() > deadline:
            raise click.ClickException(f"Ollama did not start; see {CACHE / 'server.log'}")
        time.sleep(0.2)


def _import(model: str, environment: dict[str, str]) -> None:
    from huggingface_hub import snapshot_download

    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        wanted = ["model.safetensors", "*config.json", "tokenizer.json", "special_tokens_map.json"]
        source, _, quantisation = model.partition(":")
        snapshot_download(source, local_dir=folder, allow_patterns=wanted)
        modelfile = Path(folder, "Modelfile")
        modelfile.write_text(_MODELFILE)
        created = _ollama(
            environment,
            "create",
            model,
            "--file",
            str(modelfile),
            *["--quantize", quantisation] * bool(quantisation),
        )
    if created.returncode:
        raise click.ClickException(f"Ollama cannot import {model}: {created.stderr.splitlines()[-1]}")


@click.command(help=__doc__)
@click.argument("model")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The default is any free port.")
def main(model: str, port: int) -> None:
    if not shutil.which("ollama"):
        raise click.ClickException("ollama is not on PATH; install it from ollama.com or conda-forge")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with suppress(KeyboardInterrupt), serve(model, port) as url:
            click.echo(f"{model}@{url}")
            signal.pause()
    except (BadInput, OSError) as error:
        raise click.ClickException(f"cannot serve {model}: {str(error).splitlines()[0]}") from error


if __name__ == "__main__":
    main()
