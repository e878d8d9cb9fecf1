"""Excerpts keep the code and lose the data."""

import pytest

from cerebrum.verifiers.scanners.excerpts import excerpt, masked_lines
from tests.support.scans import random_text, reveals, stripe_key

PLACES = [
    ("a.py", 'KEY = "@"\nrun(x)'),
    ("a.py", "os.system('mysql -p@ ' + name)  # was @"),
    ("a.py", "os.system(f\"curl https://me:@@host/{path!r:>3} @ {d['@']}\")"),
    ("a.py", 'PEM = b"""-----BEGIN-----\n@\n@\n"""\nrun(x)'),
    ("a.py", 'def f():\n    """Log in with\n    @\n    """'),
    ("a.py", 'run("unclosed @\nrun(r"\\"@")'),
    ("a.js", "/* old:\n@\n*/ exec(`curl -H 'Key: @' ${url}\n@`); // @"),
    ("a.js", 'const a = /["]@/, b = { "@": \'@\' };'),
    ("a.tsx", "const a = <p>Don't</p>, b = '@', c = 'x @';\nconst d = '@';"),
    ("a.jsx", 'const a = <p title="@">Don\'t</p>;\nconst b = <p>x</p>, c = "@";'),
    ("a.go", "var key = `\n@`"),
    ("a.yaml", "key: @"),
    ("a.sh", "login @"),
]


@pytest.mark.parametrize("secret", [stripe_key(1), "swordfish", "correct horse battery"])
@pytest.mark.parametrize(("name", "source"), PLACES)
def test_no_secret_survives_wherever_it_is_written(name, source, secret):
    shown = "\n".join(masked_lines(name, source.replace("@", secret)))
    assert not reveals(shown, secret) and "horse" not in shown


def test_a_random_word_outside_any_string_is_masked_too():
    for seed in range(200):
        lines = masked_lines("a.jsx", f"const a = <code>{random_text(seed)}</code>;")
        assert not reveals(lines[0], random_text(seed))


def test_an_excerpt_shows_how_the_code_is_built():
    source = (
        "import db\n"
        "def find_user(name):\n"
        "    # by name\n"
        "    query = f\"SELECT * FROM accounts WHERE name = '{name}'\"\n"
        "    return db.execute(query, timeout=30)\n"
        "other()\n"
    )
    assert excerpt(masked_lines("a.py", source), 5, 5) == (
        "2: def find_user(name):\n"
        "4: query = f\"SELECT * FROM *** WHERE name = '{name}'\"\n"
        "5: return db.execute(query, timeout=30)"
    )
