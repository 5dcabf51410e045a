"""The option of every command that reads or writes a gold file."""

import click

id_column_option = click.option(
    "--id-column",
    default="id",
    show_default=True,
    metavar="NAME",
    help="The input's column that the gold file names rows by.",
)
