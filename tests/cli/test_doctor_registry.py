"""What `cerebrum doctor` says about the capability registry."""

import json

from cerebrum.brain.packs import listings
from cerebrum.brain.registry.loader import load_merged
from cerebrum.stack.doctor import _describe_registry

_FLOW = """
id: greet
version: 1.0.0
description: Greet someone.
anchors: [say hello to someone]
levels: [{id: one}]
"""
_DOCUMENT = {"openapi": "3.1.0", "paths": {"/pets": {"get": {"operationId": "listPets"}}}}


def test_flows_and_listed_packs_are_counted_and_no_source_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "cache_dir", lambda: tmp_path / "cache")
    (flows := tmp_path / "flows").mkdir()
    (tmp_path / "shop.json").write_text(json.dumps(_DOCUMENT))
    (tmp_path / "tools.yaml").write_text("connections: {shop: {url: 'http://shop.test'}}")
    (tmp_path / "capabilities.yaml").write_text("packs: [{openapi: shop.json, connection: shop}]")
    env = {
        "CEREBRUM_CONFIG_DIR": str(tmp_path),
        "CEREBRUM_SCENARIOS_DIR": str(flows),
        "CEREBRUM_HOME": str(tmp_path / "home"),
    }

    def count():
        return int(_describe_registry(env).split()[0])

    own = count()
    (flows / "greet.yaml").write_text(_FLOW)
    assert count() == own + 1
    assert _describe_registry(env).endswith("has listed them: shop.")

    assert len(load_merged(env).registry.enabled) == count() == own + 2
    assert "Not counted" not in _describe_registry(env)
