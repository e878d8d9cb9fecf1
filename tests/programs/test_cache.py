from functools import partial

import pytest

from cerebrum.errors import CerebrumError
from cerebrum.programs import conda, pypi


@pytest.mark.parametrize(
    "install",
    [partial(conda.install, ["redis"], print), partial(pypi.install, pypi.SEMGREP)],
    ids=["conda", "pypi"],
)
def test_an_unusable_cache_is_named_with_its_variable(install, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CEREBRUM_CACHE_DIR", str(tmp_path / "file/cache"))

    with pytest.raises(CerebrumError, match=r"(?s)Not a directory.*file/cache.*CEREBRUM_CACHE_DIR"):
        install()
