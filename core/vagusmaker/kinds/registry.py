"""Finding a kind by its name. Only installed code runs: a spec is data, and names its kind."""

from importlib.metadata import entry_points

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.documents import get_document, put_document
from vagusmaker.evidence.store import FORMAT_VERSION, EvidenceInvalid, Store, check_version
from vagusmaker.kinds.base import Kind
from vagusmaker.textfiles import quote

GROUP = "vagusmaker.kinds"


def find_kind(name: str) -> type[Kind]:
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        names = ", ".join(sorted(installed.names))
        raise BadInput(f"the kind {quote(name)} is not installed; install its package, or use one of {names}")
    entry = installed[name]
    try:
        kind = entry.load()
    except (ImportError, AttributeError) as error:
        raise VagusError(f"cannot load the kind {quote(name)} ({error}); reinstall its package") from error
    if not (isinstance(kind, type) and issubclass(kind, Kind) and getattr(kind, "name", None) == name):
        raise VagusError(f"{entry.value} must be a subclass of Kind whose `name` is {quote(name)}")
    return kind


def installed_name(typed: str) -> str:
    """The name of the kind that a person means, in whatever letter case."""
    names = entry_points(group=GROUP).names
    alike = [name for name in names if name.casefold() == typed.strip().casefold()]
    return alike[0] if len(alike) == 1 else typed


def put_spec(store: Store, kind: Kind, leave_out: str = "") -> str:
    """Store all that a node needs in order to answer, and return the CID that goes on chain."""
    spec = {key: value for key, value in kind.spec().items() if key != leave_out}
    return put_document(store, {"version": FORMAT_VERSION, "kind": kind.name, "spec": spec})


def load_kind(store: Store, cid: str) -> Kind:
    document = get_document(store, cid)
    name, spec = document.get("kind"), document.get("spec")
    check_version(document.get("version"), f"The task spec {cid}")
    if not isinstance(name, str) or not isinstance(spec, dict):
        raise EvidenceInvalid(f"document {cid} is not a task spec")
    try:
        return find_kind(name).from_spec(spec, store)
    # Pydantic's errors are of this type too, so a kind may simply validate its spec.
    except ValueError as error:
        raise EvidenceInvalid(f"the task spec {cid} is not valid: {quote(str(error))}") from error
