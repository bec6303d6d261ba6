import gc
import re
import time
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workspaces.models import Page
from workspaces.rendering import highlighting, markdown, references
from workspaces.rendering.highlighting import CpuBudget, CpuBudgetExceededError
from workspaces.rendering.markdown import render_markdown
from workspaces.rendering.previews import MAX_BLOCK_CHARACTERS, render_preview

UNSAFE_INPUTS = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "[a](javascript:alert(1))",
    "[a](JaVa&#x53;cript:alert(1))",
    "<javascript:alert(1)>",
    "[a](data:text/html,hi)",
    "![a](https://example.com/pixel.png)",
    "![a](data:image/png;base64,AAAA)",
    '[a](https://example.com "x\\" onclick=\\"alert(1)")',
    '```"><script>alert(1)</script>\n</code><script>\n```',
    "```html\n<script>alert(1)</script>\n```",
    "| a |\n|:-:|\n| <style> |",
    '<a hx-get="/logout/">a</a><form><iframe>',
]
MARKDOWN_BLOCKS = [
    "a",
    "**b**",
    "# c",
    "- d",
    "1. e",
    "  ",
    "    ",
    "> ",
    "```",
    "```py",
    "---",
    "===",
]
MARKDOWN_BLOCKS += ["| a |", "|-|", "- [x] f", "\n", "\n", "\n", "\n\n", "\n\n", "\r", "\u2028"]
deterministic_settings = settings(derandomize=True, deadline=None, database=None, max_examples=300)


class SafeHtmlChecker(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "style", "img", "iframe", "form", "svg")
        for name, value in attributes:
            assert not name.startswith(("on", "hx-", "style", "src"))
            assert name != "href" or not value.lower().startswith(("javascript:", "data:"))


@pytest.mark.parametrize("text", UNSAFE_INPUTS)
def test_text_never_executes_scripts_or_loads_resources(text):
    SafeHtmlChecker().feed(render_markdown(text))


def test_common_markdown_is_rendered():
    html = render_markdown(
        "**a** ~~b~~ https://example.com setup.py\n\n| x |\n|--:|\n\n```Python\nif\n```"
    )

    for expected_html in (
        "<strong>a",
        "<s>b",
        '<th class="right">',
        '<span class="k">if',
        "copy-code",
    ):
        assert expected_html in html
    assert html.count("<a ") == 1
    assert "noreferrer" in html


@deterministic_settings
@given(st.lists(st.sampled_from(MARKDOWN_BLOCKS), max_size=40))
def test_stable_and_tail_html_concatenate_to_the_full_rendering(chunks):
    text = tail_markdown = html = ""
    for chunk in chunks:
        text += chunk
        stable_html, tail_html, tail_markdown = render_preview(tail_markdown + chunk)
        html += stable_html
        assert html + tail_html == render_markdown(text)


@pytest.mark.parametrize(
    ("prefix", "item_template", "wrapper_pattern"),
    [
        ("", "w{} ", "<p>[^<]*"),
        ("", "豆w{}。", "<p>[^<]*"),
        ("", "So **w{} it** is. ", "<strong>"),
        ("Two\n\nblocks\n\n", "- w{}\n  - and\n", "<li>"),
        ("| A | B |\n|-|-|\n", "| w{} | b |\n", "<td>"),
        ("~~~~\n", "# w{}\n\n", "<code>[^<]*"),
    ],
)
def test_a_large_block_is_previewed_in_chunks_of_the_same_type(
    prefix, item_template, wrapper_pattern
):
    text = (
        prefix
        + "".join(map(item_template.format, range(3000)))
        + "~~~~" * ("~" in prefix)
        + "\n\n# End"
    )
    tail_markdown = html = ""
    for offset in range(0, len(text), 499):
        stable_html, tail_html, tail_markdown = render_preview(
            tail_markdown + text[offset : offset + 499]
        )
        html += stable_html
        assert len(tail_markdown) <= MAX_BLOCK_CHARACTERS

    matched_text = " ".join(re.findall(f"{wrapper_pattern}[^<]*", html + tail_html))
    assert re.findall(r"w(\d+)", matched_text) == list(map(str, range(3000)))
    assert tail_html.endswith("<h1>End</h1>\n")


def test_a_full_garbage_collection_does_not_consume_the_cpu_budget():
    budget, started_at = CpuBudget(0.02), time.thread_time()
    while time.thread_time() - started_at < 0.04:
        gc.collect()
    budget.check_deadline()

    with pytest.raises(CpuBudgetExceededError):
        while time.thread_time() - started_at < 60:
            budget.check_deadline()


def test_a_link_definition_is_not_split_from_its_reference():
    assert render_preview("[a]: https://example.com\n\nOne\n\nTwo\n\nThree").stable_html == ""


@pytest.mark.parametrize(
    "text",
    [
        "[" * 200_000,
        ("|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 300 + "\n") * 140,
        "> " * 19 + "a\n" * 99_000,
        "[a]: https://" + "x" * 100_000 + "\n\n" + "[a] " * 200,
        "a" * 200_001,
    ],
    ids=["brackets", "empty cells", "lazy quote", "repeated link", "too long"],
)
def test_pathological_input_is_rendered_as_plain_text(text, monkeypatch):
    monkeypatch.setattr(markdown, "PARSE_BUDGET_SECONDS", 0.1)

    html = render_markdown(f"**<b>**\n\n{text}")

    assert html.startswith("<p>**&lt;b&gt;**<br>")


@pytest.mark.parametrize(
    "text", ["> " * 5000 + "a", "- " * 5000 + "a", "*" * 2000 + "a" + "*" * 2000]
)
def test_deep_nesting_preserves_all_text(text):
    assert "a" in render_markdown(text)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "if x: pass\n" * 2000),
        ("python", "if " * 200),
        ("c", "int a" + " \n" * 9000),
        ("fortran", "if"),
        ("?", "if"),
    ],
    ids=["long", "wide", "blank", "unmeasured language", "unknown language"],
)
def test_code_over_the_limits_is_rendered_without_highlighting(language, code):
    assert f"<code>{code}\n</code>" in render_markdown(f"```{language}\n{code}\n```")


def test_highlighting_stops_at_its_timeout():
    assert highlighting.highlight_code("a < b", "c", highlighting.CpuBudget(-1)) == "a &lt; b"


def test_every_listed_language_is_highlighted():
    for language in highlighting.LANGUAGES:
        assert highlighting._get_lexer(language), language


NAME_STRATEGY = st.lists(
    st.sampled_from([*"a []()`<>|\\*_!&\n", "](ref:", "&amp;", "http://b.c"]), max_size=12
)
WRAPPER_TEMPLATE_STRATEGY = st.sampled_from(
    ["{}", "- {}", "> **a** {} b", "# {}", "| a |\n|-|\n| {} |", "1. `x` {}."]
)


@deterministic_settings
@given(NAME_STRATEGY.map("".join), WRAPPER_TEMPLATE_STRATEGY)
def test_a_reference_renders_as_one_card_for_any_name(name, template):
    page = Page(title=name)
    reference = references.format_reference(page)

    assert references.strip_references(reference) == " ".join(name.split())
    assert render_markdown(template.format(reference)) == render_markdown(
        template.format("CARD")
    ).replace("CARD", references.render_placeholder(f"ref:page:{page.id}"))
