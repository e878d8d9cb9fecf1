"""Trees to scan, and made-up secrets that exist only at run time."""

import random
import string

from cerebrum.plugins.api import Subject
from tests.support.files import write_files


def random_text(seed, length=24):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def stripe_key(seed):
    return "_".join(["sk", "live", random_text(seed)])


def reveals(text, secret):
    """Whether any six characters in a row of the secret's random end are in the text."""
    end = secret.rpartition("_")[2]
    return any(end[start : start + 6] in text for start in range(len(end) - 5))


def subject(folder, files, **params):
    return Subject(output=None, workspace=write_files(folder, files), params=params)


def paths(result):
    return {finding["path"] for finding in result.findings}
