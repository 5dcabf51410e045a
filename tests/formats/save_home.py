"""Has a release write a small home, and notes what it printed: `python -m tests.formats.save_home CHECKOUT`.

CHECKOUT is the release, with its own `.venv`. A saved home is never saved again: later releases must open it as it is.
"""

import hashlib
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from eth_account import Account

from tests.support.model_server import ModelServer, failure
from vagusmaker.keys import dev_account
from vagusmaker_runner.session import DEV_ROLES

FOLDER = Path(__file__).parent
# It holds the first voter's development key, which everyone knows.
KEY, PASSWORD = "saved", "no secret"

FINISHED, SPLIT, RED_FLAG, DIRECT, TABLE, UNFINISHED, UNSTARTED = TASKS = range(1, 8)
DEMOS = {
    FINISHED: ["--disks", 3, "--voters", 3],
    SPLIT: ["--disks", 3, "--voters", 4],
    RED_FLAG: ["--disks", 3, "--voters", 5],
    DIRECT: ["--disks", 2, "--voters", 3, "--direct"],
}
FAULTS = {SPLIT: ["--fault", "split"], RED_FLAG: ["--fault", "cheat"]}
ROWS = {"finished": range(6), "unfinished": range(10, 22)}
# One model is always wrong on these rows, which stay undecided. The unfinished run stopped at the blocked one.
CONTESTED, BLOCKED = (3, 18), 15


class Models(ModelServer):
    """Three models that tell odd from even. The port is fixed, since a finished run is found by its voters' URLs."""

    def __init__(self, blocked=None):
        super().__init__(self._reply)
        self._blocked = blocked
        self.voters = [word for model in "abc" for word in ("--voter", f"{model}@{self.url}")]

    def server_bind(self):
        self.server_address = ("127.0.0.1", 18414)
        super().server_bind()

    @property
    def asked(self):
        return sorted({_who_and_what(request) for request in self.requests})

    def _reply(self, request):
        model, number = _who_and_what(request)
        if (model, number) == ("c", self._blocked):
            time.sleep(5)  # meanwhile the later rows are answered
            return failure(401)
        return ("even", "odd")[(number + (model == "c" and number in CONTESTED)) % 2]


def _who_and_what(request):
    return request.body["model"], int(request.prompt.split()[1])


def record(run, task):
    """What the commands that only read say of a task. `run` returns a command's JSON."""

    def digest(name, *words):
        run(*words, name)
        written = Path(name).read_bytes()
        Path(name).unlink()
        return hashlib.sha256(written).hexdigest()

    exports = {
        name: digest(f"{name}.csv", "audit", task, "--export", name, "--out")
        for name in ("votes", "payments", "events")
    }
    return {
        "show": run("task", "show", task),
        "result": run("task", "result", task),
        "audit": run("audit", task),
        "exports": exports | {"evidence": digest("task.car", "task", "export-evidence", task)},
    }


def fill(checkout):
    def run(*words, code=0):
        line = [checkout / ".venv/bin/vagusmaker", *map(str, words), "--home", "home", "--json"]
        environment = os.environ | {"VAGUSMAKER_PASSWORD": PASSWORD}
        done = subprocess.run(line, capture_output=True, text=True, env=environment, check=False)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout.replace(f"{Path.cwd()}/", ""))

    Path("hanoi.yaml").write_text("kind: hanoi\ndisks: 3\nbounty: 70\n")
    for name, numbers in ROWS.items():
        Path(f"{name}.csv").write_text("".join(f"{cell}\n" for cell in ["number", *numbers]))
        Path(f"{name}.yaml").write_text(
            f"kind: rows\ninput: {name}.csv\nprompt: Is {{number}} odd or even?\nchoices: [odd, even]\nbounty: 12\n"
        )
    keystore = Account.encrypt(dev_account(DEV_ROLES["voter0"]).key, PASSWORD, "scrypt", 2)
    Path("key.json").write_text(json.dumps(keystore))
    run("keys", "import", KEY, "key.json")

    run("devnet", "up", "--chain", "anvil")
    try:
        for task, flags in DEMOS.items():
            run("demo", *flags, *FAULTS.get(task, []), code=3 if task == SPLIT else 0)
        with Models() as models:
            run("run", "finished.yaml", *models.voters)
        with Models(BLOCKED) as models:
            run("run", "unfinished.yaml", *models.voters, code=3)
        run("task", "create", "hanoi.yaml", "--voter", "voter0", "--voter", "voter1", "--voter", "voter2")
        printed = {"list": run("task", "list"), "tasks": [record(run, task) for task in TASKS]}
    finally:
        run("devnet", "down")
    Path("printed.json").write_text(json.dumps(printed | {"asked": models.asked}, indent=1))


def anonymous(member):
    if member.name.endswith(("lock", ".log")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(checkout):
    said = subprocess.check_output([checkout / ".venv/bin/vagusmaker", "--version"], text=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fill(checkout)
        with tarfile.open(FOLDER / f"home-{said.split()[-1]}.tar.xz", "w:xz") as archive:
            archive.add(".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
