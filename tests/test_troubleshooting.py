import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
OF_LIBRARIES = "Loading with datasets or transformers"


def test_the_quoted_messages_are_in_the_source():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "src").rglob("*.py"))
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    sections = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8").split("\n## ")
    ours = "\n".join(section for section in sections if not section.startswith(OF_LIBRARIES))
    quotations = re.findall(r'^\| "(.+?)" \|', ours, re.MULTILINE)
    assert quotations
    assert [part for quotation in quotations for part in quotation.split("…") if part.strip() not in texts] == []
