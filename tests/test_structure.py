"""What keeps the source easy to find one's way in. import-linter checks who may import whom."""

import ast
import re
from collections import Counter

from tests.support import ROOT

PACKAGE = ROOT / "src" / "regressax"
MODULES = {path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def test_no_two_classes_share_a_name():
    nodes = (node for module in MODULES.values() for node in ast.walk(module))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_each_file_that_the_source_refers_to_exists():
    texts = (path.read_text("utf-8") for path in MODULES)
    named = {name for text in texts for name in re.findall(r"`([\w/]+(?:\.py|/))`", text)}
    assert len(named) > 50
    assert [name for name in named if not any(PACKAGE.rglob(name.rstrip("/")))] == []
