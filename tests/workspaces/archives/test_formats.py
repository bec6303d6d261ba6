"""The readers of each archive format, in this process and without a database."""

import re
import unicodedata
from contextlib import ExitStack
from io import BytesIO
from zipfile import ZipInfo

import msgspec
import pytest

from tests.workspaces.archives.steps import build_png, build_zip
from workspaces.formats.archives.detection import select_reader
from workspaces.formats.archives.entries import Archive
from workspaces.formats.archives.types import TableData
from workspaces.formats.subprocess_runner import FileParseError

A, B, C, D, E, F = (f"{letter * 4}{'0' * 24}{number}111" for number, letter in enumerate("abcdef"))
EXPORT = "Export-0b5c7e2a-1111-4222-8333-444455556666"


class ParsedArchive:
    """`contents` is keyed by an item's kind and its ancestors' names. A reference has a name."""

    def __init__(self, path):
        with ExitStack() as exit_stack:
            archive, spool = Archive(path, exit_stack), BytesIO()
            archive.unpack_parts()
            self.plan = select_reader(archive).build_plan(spool)
        items = {planned_item.item.source_id: planned_item.item for planned_item in self.plan.items}
        names = {str(source_id): item.name for source_id, item in items.items()}
        self.notes, self.contents, self.source_ids = self.plan.notes, {}, set(items)

        def get_location(item):
            return (
                f"{get_location(items[item.parent_id])} > {item.name}"
                if item.parent_id
                else item.name
            )

        for planned_item in self.plan.items:
            content = planned_item.content.read_bytes(spool)
            if planned_item.item.kind == "page":
                content = re.sub(
                    r"ref:\w+:([\w-]{36})", lambda match: f"@{names[match[1]]}", content.decode()
                )
            elif planned_item.item.kind == "table":
                table = msgspec.json.decode(content, type=TableData)
                content = [
                    [f"{column.name}:{column.type}" for column in table.columns],
                    *table.rows,
                ]
            self.contents[f"{planned_item.item.kind} {get_location(planned_item.item)}"] = content


@pytest.fixture
def parse_archive(tmp_path):
    def parse_archive(entries):
        (path := tmp_path / "archive").write_bytes(
            entries if isinstance(entries, bytes) else build_zip(entries)
        )
        return ParsedArchive(path)

    return parse_archive


def test_notion_export_in_parts_keeps_hierarchy_links_and_databases(parse_archive):
    home, tasks = f"Home (old {A}", f"Home (old {A}/Tasks 1 2 {B}"
    home_url = f"Home%20(old%20{A}"
    first_part = {
        f"{EXPORT}/{home}.md": (
            f"# Home (old): all/any\n\n[Tasks 1/2]({home_url}/Tasks%201%202%20{B}.csv)\n\n"
            f"([[WIP] Café]({home_url}/Caf%C3%A9%20{C}.md)) [Gone](Gone%20{F}.md) "
            f"[Web](https://www.notion.so/acme/Ship-{D}?pvs=21#{E}) [Other](https://www.notion.so/{F})"
        ),
        f"{EXPORT}/{tasks}.csv": "\ufeffName\nShip",
        f"{EXPORT}/{tasks}_all.csv": (
            "\ufeffName,Due,Done,Cost,Span,Blocked by,Files\n"
            f'Ship,"October 9, 2024",Yes,"1,200.5","May 1, 2024 → May 2, 2024",'
            f'"Café (../Caf%C3%A9%20{C}.md), Gone (Gone%20{F}.md)",{home_url}/photo%201.png\n'
            'Total,,No,,"May 3, 2024 9:30 AM",,\n,,,,,,\n'
        ),
    }
    second_part = {
        unicodedata.normalize(
            "NFD", f"{EXPORT}/{home}/Café {C}.md"
        ): "# Café\n\n![A](photo%201.png)",
        f"{EXPORT}/{home}/photo 1.png": build_png(),
        f"{EXPORT}/{home}/source.zip": build_zip({"a.md": ""}),
        f"{EXPORT}/{tasks}/Ship {D}.md": f"# Ship\n\nDone: Yes\n"
        f"Blocked by: Café (../Caf%C3%A9%20{C}.md)\n\nNow.",
        f"{EXPORT}/{tasks}/Untitled {E}.md": "# \n\n",
    }
    parts = {
        f"{EXPORT}-Part-{n}.zip": build_zip(part)
        for n, part in enumerate([first_part, second_part], 1)
    }

    archive = parse_archive(parts | {"__MACOSX/._a": "", ".DS_Store": ""})

    title = "Home (old): all/any"
    assert archive.contents == {
        f"page {title}": "[Tasks 1/2](@Tasks 1/2)\n\n([\\[WIP\\] Café](@Café)) Gone "
        f"[Web](@Ship) [Other](https://www.notion.so/{F})",
        f"page {title} > Café": "![A](@photo 1.png)",
        f"page {title} > Tasks 1/2": "[Tasks 1/2](@Tasks 1/2)",
        f"page {title} > Tasks 1/2 > Ship": "Done: Yes\nBlocked by: [Café](@Café)\n\nNow.",
        f"page {title} > Tasks 1/2 > Untitled": "",
        "table Tasks 1/2": [
            [
                "Name:text",
                "Due:date",
                "Done:checkbox",
                "Cost:number",
                "Span:text",
                "Blocked by:text",
                "Files:text",
            ],
            [
                "Ship",
                "2024-10-09",
                True,
                1200.5,
                "May 1, 2024 → May 2, 2024",
                "Café, Gone",
                "photo 1.png",
            ],
            ["Total", None, False, None, "May 3, 2024 9:30 AM", None, None],
            [None] * 7,
        ],
        "file photo 1.png": build_png(),
        "file source.zip": build_zip({"a.md": ""}),
    }
    assert archive.notes == [f"{home}.md: Links to what is not in the archive: Gone {F}.md"]


def test_notion_directories_without_ids_match_their_pages(parse_archive):
    def build_entries(title):
        return {
            f"Private & Shared/{title} {A}.md": f"# {title}",
            f"Private & Shared/{title}/Plan {B}.md": "# Plan (2026)",
            f"Private & Shared/{title}/Plan {C}.md": "# Plan (2027)",
            f"Private & Shared/{title}/Plan/Q1 {D}.md": "# Q1",
            f"Private & Shared/{title}/Plan bbbb-1111/Q4 {E}.md": "# Q4",
            f"Private & Shared/{title}/Plan/image.png": build_png(),
            f"Sales/.NET {F}.md": "# .NET",
        }

    archive = parse_archive(build_entries("Home"))

    assert set(archive.contents) == {
        *("page Home", "page Home > Plan (2026)", "page Home > Plan (2026) > Q4"),
        *("page Home > Plan (2027)", "page Home > Plan (2027) > Q1"),
        *("page Sales", "page Sales > .NET", "file image.png"),
    }
    assert parse_archive(build_entries("Renamed")).source_ids == archive.source_ids


@pytest.mark.parametrize(
    ("entries", "expected_locations"),
    [
        (  # Short ids.
            {"Life Wi 7a28b.md": "# Life Wiki", "Life Wi 7a28b/Goals d2377.md": "# Goals"},
            ["Life Wiki", "Life Wiki > Goals"],
        ),
        (  # The directory's name is truncated at another length than the file's.
            {f"{'Long' * 8} {A}.md": "# Long", f"{'Long' * 9}/C {C}.md": "# C"},
            ["Long", "Long > C"],
        ),
        (  # Only a link identifies the directory's page.
            {f"A {A}.md": f"# A\n\n[C](Z/C%20{C}.md)", f"Z/C {C}.md": "# C"},
            ["A", "A > C"],
        ),
        (  # No directories.
            {f"B {B}.md": f"# B\n\nSee [A](A%20{A}.md).", f"A {A}.md": f"# A\n\n[B](B%20{B}.md)"},
            ["A", "A > B"],
        ),
        (  # One directory for two pages of the same title.
            {
                f"X {A}.md": f"# X?\n\n[C](X/C%20{C}.md)",
                f"X {B}.md": f"# X!\n\n[D](X/D%20{D}.md)",
                f"X/C {C}.md": "# C",
                f"X/D {D}.md": "# D",
            },
            ["X?", "X? > C", "X!", "X! > D"],
        ),
    ],
)
def test_other_notion_layouts_keep_hierarchy(parse_archive, entries, expected_locations):
    assert list(parse_archive(entries).contents) == [f"page {name}" for name in expected_locations]


@pytest.mark.parametrize(
    ("source", "expected_body"),
    [
        (
            '<aside>\n<img src="https://www.notion.so/icons/a.svg" width="40px" /> Tip\n\n'
            "```html\n<aside>\n```\n\n</aside>\n\nAfter",
            ">  Tip\n>\n> ```html\n> <aside>\n> ```\n>\n\n\nAfter",
        ),
        (
            "Text\n\n    Child\n\n    ```\n    a\n      b\n    ```",
            "Text\n\nChild\n\n```\na\n  b\n```",
        ),
        ("- Toggle\n    \n    ![](a.png)\n    - Item", "- Toggle\n\n    ![](@a.png)\n    - Item"),
        (
            "![Step 1\n\n2. [Docs](https://example.com)\n](a.png)\n\nAfter",
            "![Step 1 2. \\[Docs\\](https://example.com)](@a.png)\n\nAfter",
        ),
        ("`[a](a.png)` [`b`](a.png) f[0](x)", "`[a](a.png)` [`b`](@a.png) f[0](x)"),
        (
            "[![a](a.png)](a.png) ![b](https://example.com/b.png)",
            "![a](@a.png) ![b](https://example.com/b.png)",
        ),
    ],
)
def test_notion_blocks_convert_to_markdown(parse_archive, source, expected_body):
    archive = parse_archive({f"P {A}.md": f"# P\n\n{source}", "a.png": build_png()})

    assert archive.contents["page P"] == expected_body


@pytest.mark.parametrize(
    "text", ["Name,Cost\n \nA,1.5", "Name;Cost\r\nA;1,5", "sep=,\nName,Cost\nA,1.5"]
)
def test_notion_database_that_a_spreadsheet_saved_keeps_its_columns(parse_archive, text):
    archive = parse_archive({f"Db {A}.CSV": text})

    assert archive.contents == {"table Db": [["Name:text", "Cost:number"], ["A", 1.5]]}


@pytest.mark.parametrize(("title_name", "has_row_pages"), [("Order", True), ("Name", False)])
def test_notion_title_column_is_moved_to_index_zero(parse_archive, title_name, has_row_pages):
    entries = {f"Db {A}.csv": f"Paid,{title_name},Cost\nYes,101,5\nNo,102,6\nNo"}
    row_pages = {f"Db {A}/101 {B}.md": "# 101", f"Db {A}/102 {C}.md": "# 102"}

    archive = parse_archive(entries | row_pages if has_row_pages else entries)

    assert archive.contents["table Db"] == [
        [f"{title_name}:text", "Paid:checkbox", "Cost:number"],
        *(["101", True, 5], ["102", False, 6], [None, False, None]),
    ]


def test_untitled_notion_database_is_named_by_its_link_label(parse_archive):
    archive = parse_archive(
        {f"P {A}.md": f"# P\n\n[Open bugs](Untitled%20{B}.csv)", f"Untitled {B}.csv": "Name\nA"}
    )

    assert archive.contents["table Open bugs"] == [["Name:text"], ["A"]]


def test_notion_html_export_converts_properties_and_blocks(parse_archive):
    html = f"""<html><head><title>Row</title><style>p {{}}</style></head><body><article><header>
        <h1 class="page-title">Row: one</h1><table class="properties"><tbody><tr><th>Tags</th><td
        ><span class="selected-value">a</span><span class="selected-value">b</span></td></tr>
        </tbody></table></header>
        <div class="page-body"><figure class="callout"><div>Tip</div></figure><ul><li><div
        class="checkbox checkbox-on"></div> Done</li></ul><ul><li><a
        href="../Db%20{A}.csv">Db</a></li></ul></div></article></body></html>"""

    archive = parse_archive({f"Db {A}.csv": "Name\nRow: one", f"Db {A}/Row one {B}.html": html})

    assert re.fullmatch(
        r"Tags: a, b\n\n> Tip\n\n- \[x\] +Done\n- \[Db\]\(@Db\)",
        archive.contents["page Db > Row: one"],
    )


def test_obsidian_vault_resolves_wikilinks_and_front_matter(parse_archive):
    archive = parse_archive(
        {
            "Vault/.obsidian/app.json": "{}",
            "Vault/.obsidian/workspace.json": "{}",
            "Vault/Home.md": "# Welcome\n[[plan]] [[Old/Plan#Next steps|old]] [[Roadmap]] "
            "[[#Welcome]]\n"
            "![[chart.png|300]] [[Missing]] `[[Plan]]` ^block-1\n> [!tip] Try\n| [[v1.2\\|v]] |",
            "Vault/Work/Plan.md": "---\naliases: [Roadmap]\nowner: '[[Home]]'\n---\n# Plan\nText",
            "Vault/Work/Old/Plan.md": "---\nnested: {a: b}\n---\n![](chart.png)",
            "Vault/Work/v1.2.md": "",
            "Vault/assets/chart.png": build_png(),
        }
    )

    assert archive.contents == {
        "page Home": "# Welcome\n[plan](@Plan) [old](@Plan#Next%20steps) [Roadmap](@Plan) "
        "[Welcome](@Home#Welcome)\n![chart.png](@chart.png) Missing `[[Plan]]`\n> **Tip:** Try\n"
        "| [v](@v1.2) |",
        "page Work": "",
        "page Work > Plan": "aliases: Roadmap\nowner: [Home](@Home)\n\nText",
        "page Work > v1.2": "",
        "page Work > Old": "",
        "page Work > Old > Plan": "````yaml\nnested: {a: b}\n````\n\n![](@chart.png)",
        "file chart.png": build_png(),
    }
    assert archive.notes == [
        ".obsidian: Left out. It is hidden.",
        "Home.md: Links to what is not in the archive: Missing",
    ]


def test_front_matter_keeps_values_that_yaml_parses_as_comments(parse_archive):
    archive = parse_archive({"Note.md": "---\ntitle: Plan\ntags: #draft #q3\n---\nText"})

    assert archive.contents == {
        "page Plan": "````yaml\ntitle: Plan\ntags: #draft #q3\n````\n\nText"
    }


def build_confluence_page(title, ancestor_urls, content, footer=""):
    breadcrumbs = "".join(f'<li><a href="{url}">Eng</a></li>' for url in ancestor_urls)
    return f"""<html><head><title>Eng : {title}</title></head><body>
        <ol id="breadcrumbs">{breadcrumbs}</ol><h1><span id="title-text"> Eng : {title} </span></h1>
        <div id="main-content" class="wiki-content">{content}</div>{footer}
        <div id="footer">Document generated by Confluence</div></body></html>"""


def test_confluence_export_uses_breadcrumbs_index_and_attachment_names(parse_archive):
    attachments = """<div class="pageSection group"><h2 id="attachments">Attachments:</h2>
        <div class="greybox"><img src="images/icons/bullet_blue.gif" alt=""/>
        <a href="attachments/2/9.png">Diagram.png</a> (image/png)<br/></div></div>"""
    home = """<p><a href="2.html#Setup-Firststeps">Go</a>
        <a href="https://acme.example/wiki/spaces/ENG/pages/3/FAQ">FAQ</a></p>
        <div class="confluence-information-macro"><p>Careful</p></div>"""
    setup = '<h2 id="Setup-Firststeps">First steps</h2><img src="attachments/2/9.png?width=9">'
    archive = parse_archive(
        {
            "ENG/index.html": '<div id="main-content"></div><ul><li><a href="Home_1.html">Home</a>'
            '<ul><li><a href="FAQ_3.html">FAQ</a></li></ul></li></ul>',
            "ENG/Home_1.html": build_confluence_page("Home", ["index.html"], home),
            "ENG/2.html": build_confluence_page(
                "Setup : Linux", ["index.html", "Home_1.html"], setup, attachments
            ),
            "ENG/FAQ_3.html": build_confluence_page("FAQ", [], "<p>Ask</p>"),
            "ENG/attachments/2/9.png": build_png(),
            "ENG/styles/site.css": "",
            "ENG/images/icons/bullet_blue.gif": "",
        }
    )

    assert archive.contents == {
        "page Home": "[Go](@Setup : Linux#First%20steps) [FAQ](@FAQ)\n\n> Careful",
        "page Home > Setup : Linux": "## First steps\n\n![](@Diagram.png)\n\n## Attachments:\n\n"
        "- [Diagram.png](@Diagram.png)",
        "page Home > FAQ": "Ask",
        "file Diagram.png": build_png(),
    }
    assert archive.notes == []


def test_directory_lists_its_files_and_extracts_inline_images(parse_archive):
    archive = parse_archive(
        {
            "Docs\\01. Intro\\Note.md": "# Grüße\r\n\r\n[a]: ../Legal/Terms.txt\r\n".encode(
                "utf-16"
            ),
            "Docs/Legal/Terms.txt": "Terms",
            "Docs/Legal/NDA.txt": "NDA",
            "Docs/Legal/Fees.csv": "Item;Day\nA;01/02/2027\nB;\n",
            "Docs/Site/index.html": '<p>Hi <img src="data:image/png;base64,aW1hZ2Vz"></p>',
        }
    )

    [image_name] = (name[5:] for name, content in archive.contents.items() if content == b"images")
    assert archive.contents == {
        "page 01. Intro": "",
        "page 01. Intro > Grüße": "[a]: @Terms.txt\n",
        "page Legal": "- [Fees](@Fees)\n- [NDA.txt](@NDA.txt)\n",
        "page Site": f"Hi ![](@{image_name})",
        "table Fees": [["Item:text", "Day:text"], ["A", "01/02/2027"], ["B", None]],
        "file Terms.txt": b"Terms",
        "file NDA.txt": b"NDA",
        f"file {image_name}": b"images",
    }


def test_invalid_entries_are_noted_and_the_others_are_read(parse_archive):
    link, stored_entry = ZipInfo("link.md"), ZipInfo("corrupt.md")
    link.external_attr = 0o120777 << 16
    data = build_zip(
        {
            **dict.fromkeys(
                ["../a.md", "/b.md", "C:\\c.md", "d/../../d.md", "e/" * 65 + "e.md"], ""
            ),
            link: "target",
            stored_entry: "original",
            "big.md": "a " * 2**20,
            "empty.csv": "",
            "GrXXn.md": "[Up](../../secret.md)",
        }
    )
    # The last name becomes UTF-8 without the flag that declares it.
    archive = parse_archive(
        data.replace(b"original", b"modified").replace(b"GrXXn", "Grün".encode())
    )

    assert archive.contents == {
        "page Grün": "Up",
        "file big.md": b"a " * 2**20,
        "file empty.csv": b"",
    }
    assert sorted(archive.notes) == [
        *(
            f"{name}: Left out. Its path leaves the archive."
            for name in ("../a.md", "/b.md", "C:/c.md")
        ),
        "Grün.md: Links to what is not in the archive: ../../secret.md",
        "big.md: Imported as a file. A page can be at most 1 MB.",
        "corrupt.md: Left out. It is damaged.",
        "d/../../d.md: Left out. Its path leaves the archive.",
        f"{'e/' * 65}e.md: Left out. Directories nest at most 64 levels.",
        "empty.csv: Imported as a file. The file is empty.",
        "link.md: Left out. It is a symbolic link.",
    ]


def test_limits_cover_all_parts_together(parse_archive):
    part = build_zip({ZipInfo(str(number)): "" for number in range(25_000)})

    with pytest.raises(FileParseError, match="This one has 50,002 files"):
        parse_archive({"a-Part-1.zip": part, "a-Part-2.zip": part})
