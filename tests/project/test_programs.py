"""Programs that tests hold as strings. Most need a GPU, so CI can only lint them."""

import ast
import re

from tests.support.commands import ROOT, need, run


def test_no_program_uses_an_undefined_name(tmp_path):
    for file in ROOT.glob("tests/*/test_*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and re.match(r"\n(import|from) ", str(node.value)):
                (tmp_path / f"{file.stem}_line_{node.lineno}.py").write_text(node.value)
    assert list(tmp_path.glob("test_streams_*.py"))
    run(need("ruff"), "check", "--isolated", "--select=F821", cwd=tmp_path)
