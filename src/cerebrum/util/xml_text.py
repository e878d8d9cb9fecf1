"""Making any text valid in an XML document."""

import re

from cerebrum.util.text import printable


def xml_text(text: str) -> str:
    """Replace the characters that XML 1.0 forbids, which ElementTree would write unchanged."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
