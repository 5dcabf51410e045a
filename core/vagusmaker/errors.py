"""Expected errors. Each message is one line that gives the cause and, where there is one, the fix."""


class VagusError(Exception):
    """The work failed for a reason that the message explains."""

    exit_code = 1


class BadInput(VagusError):
    """The user asked for something that cannot work."""

    exit_code = 2


class Paused(VagusError):
    """The work waits for a person."""

    exit_code = 3


def require_format(what: object, found: int, newest: int, error: type[VagusError] = BadInput) -> None:
    """Refuse something that was saved in a later format than the `newest` that this release reads."""
    if found > newest:
        raise error(
            f"{what} was saved by a newer VagusMaker, in format version {found}; upgrade VagusMaker to read it"
        )
