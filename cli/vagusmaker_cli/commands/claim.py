import click

from vagusmaker.errors import BadInput, VagusError
from vagusmaker_cli.options import SessionOptions, calldata_option, on_chain
from vagusmaker_cli.output import Output


@click.command("claim")
@click.option(
    "--key",
    metavar="NAME",
    help="The key that is owed.  [default: every funded account and voter of `run` on your own devnet; "
    'on a deployment made by others, the keys that this home has used there; else the key "default"]',
)
@click.option("--to", metavar="ADDRESS", help="Where the money goes.  [default: the key's own address]")
@click.option("--token", metavar="ADDRESS", help="Claim this token only.  [default: all that are owed]")
@click.option("--account", metavar="ADDRESS", help="With --calldata, the multisig that is owed.")
@calldata_option
@on_chain
def command(options: SessionOptions, out: Output, account: str | None, **flags: str | None) -> None:
    """Collect pay and refunds.

    It first closes the key's own tasks that are cancelled or shut down, which releases their refunds.
    """
    if options.calldata != (account is not None) or (options.calldata and options.key):
        raise BadInput("--calldata and --account go together, and replace --key; pass both or neither")

    from vagusmaker_cli.render.task import claims_text
    from vagusmaker_runner.sponsor.claims import claim, claim_calls
    from vagusmaker_runner.transactions import UnsignedCalls

    with options.connect() as session:
        if account is not None:
            raise UnsignedCalls(claim_calls(session, session.address(account), **flags))
        report = claim(session, **flags)
        out.result(report.to_json(), claims_text(session, report))
        if report.failures:
            raise VagusError("; ".join(report.failures))
