"""What the commands that read or write a gold file share."""

from pathlib import Path

import click

FILE = click.Path(path_type=Path)

id_column_option = click.option(
    "--id-column",
    default="id",
    show_default=True,
    metavar="NAME",
    help="The input's column that the gold file names rows by.",
)
