"""A session for a person at a terminal: notes go to standard error, and passwords may be prompted for."""

from functools import partial

from vagusmaker_cli.output import Output, password_for
from vagusmaker_runner import session

connect = partial(session.connect, say=Output().say, password=password_for)
