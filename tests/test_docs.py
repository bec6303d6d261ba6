import re

from engine.executions.events import PAYLOAD_CLASSES
from tests.support.instance import REPO_ROOT

DOC_PATHS = [REPO_ROOT / "README.md", *(REPO_ROOT / "docs").glob("*.md")]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_target_exists():
    links = [
        (page.parent / (path or page.name), anchor)
        for page in DOC_PATHS
        for path, anchor in re.findall(
            r"\]\(([\w./-]*)#?([\w-]*)\)", re.sub(r"`[^`\n]*`", "", page.read_text())
        )
    ]
    assert len(links) > 40
    assert [
        (target_path, fragment)
        for target_path, fragment in links
        if not target_path.exists() or (fragment and fragment not in list_anchors(target_path))
    ] == []


def test_every_test_referenced_by_the_spec_exists():
    test_source = "".join(path.read_text() for path in (REPO_ROOT / "tests").rglob("test_*.py"))
    cells = re.findall(r"\| (`[^|]*) \|$", (REPO_ROOT / "docs/spec.md").read_text(), re.M)
    names = re.findall(r"`(\w+)`", " ".join(cells))
    assert len(names) > 40
    assert [name for name in names if f"def test_{name}(" not in test_source] == []


def test_the_api_page_lists_every_event_type():
    section = (REPO_ROOT / "docs/api.md").read_text().split("## Events")[1].split("\n## ")[0]
    type_cells = re.findall(r"^\| (.*?) \|", section, re.M)[1:]
    assert set(re.findall(r"`(\w+)`", " ".join(type_cells))) == set(PAYLOAD_CLASSES)
