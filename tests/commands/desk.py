"""A sponsor's home on a test chain, with the command run in this process."""

import json

from eth_account import Account

from tests.support.command import invoke
from tests.support.tasks import work_on
from vagusmaker_runner.session import connect

PASSWORD = "correct horse"
HANOI = "kind: hanoi\ndisks: 3\nbounty: 70\n"
THREE = ("--voter", "voter0", "--voter", "voter1", "--voter", "voter2")


class Desk:
    def __init__(self, folder, url, stack):
        self.folder, self.home, self.url = folder, folder / "home", url
        self._stack = stack
        self.chain = self.session().chain

    def session(self):
        return self._stack.enter_context(connect(self.home, self.url))

    def run(self, *args):
        return invoke(*args, "--home", self.home, "--rpc", self.url)

    def json(self, *args):
        result = self.run(*args, "--json")
        assert result.returncode == 0, result.stderr
        return result.json()

    def refuses(self, *args, cause, code=2):
        """The command ends with one line that holds `cause`, and sends no transaction."""
        head = self.chain.head()
        result = self.run(*args)
        assert result.returncode == code, result.stderr
        last = result.stderr.splitlines()[-1]
        assert last.startswith("vagusmaker: ") and cause in last, last
        assert not any(self.chain.block(n + 1)["transactions"] for n in range(head, self.chain.head()))
        return result

    def write(self, text, name="task.yaml"):
        (self.folder / name).write_text(text)
        return self.folder / name

    def create(self, *flags, text=HANOI):
        created = self.json("task", "create", self.write(text), *(flags or THREE))
        return self.session().task(created["task"])

    def work(self, task, models):
        return work_on(self.session(), task, models)

    def new_key(self, name):
        """A keystore that opens at once."""
        account, home = Account.create(), self.session().home
        home.create()
        keystore = Account.encrypt(account.key, PASSWORD, kdf="pbkdf2", iterations=1)
        (home.keys / f"{name}.json").write_text(json.dumps(keystore))
        return account.address
