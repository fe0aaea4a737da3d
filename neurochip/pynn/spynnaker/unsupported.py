"""The refusal of what sPyNNaker has and this backend lacks."""

from neurochip.pynn.exceptions import NotAvailable
from neurochip.support.errors import user_line

_OTHER_TYPES = "Use one of the types that docs/pynn.md lists, or run the script with sPyNNaker."


def refusal(name: str, remedy: str = _OTHER_TYPES) -> NotAvailable:
    return NotAvailable(f"sPyNNaker's {name} is not supported", "", remedy, user_line())
