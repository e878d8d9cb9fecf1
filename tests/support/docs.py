import re

from tests.support.tree import ROOT

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples" / "README.md", *sorted(DOCS.rglob("*.md"))]


def page(name):
    (found,) = DOCS.rglob(f"{name}.md")
    return found


def blocks(file, language):
    return re.findall(rf"^```{language}\n(.*?)^```", file.read_text(), re.MULTILINE | re.DOTALL)


SCENARIOS = [text for file in PAGES for text in blocks(file, "yaml") if text.startswith("id:")]
