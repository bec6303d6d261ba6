import re

from tests.workspaces.test_markdown import UNSAFE_INPUTS, SafeHtmlChecker
from workspaces.rendering.markdown import render_markdown, render_page


def test_headings_in_any_script_get_unique_prefixed_ids():
    headings = ["Main", "Main", "main-1", "**Größe** & `size`", "预算 2027", "हिन्दी", "🎉", '"><b']
    html = render_page("\n".join(f"## {heading}" for heading in headings))

    assert re.findall(r'<h2 id="(.*?)">', html) == [
        *("h-main", "h-main-1", "h-main-1-1", "h-größe--size"),
        *("h-预算-2027", "h-हिन्दी", "h-section", "h-b"),
    ]
    assert render_markdown("## Main") == "<h2>Main</h2>\n"
    SafeHtmlChecker().feed(render_page("\n\n".join(f"# {text}" for text in UNSAFE_INPUTS)))


def test_only_a_fragment_link_opens_in_the_same_tab():
    html = render_page("[a](#größe-1) [b](<#Größe 1>) [c](#h-größe-1) [d](https://example.com/#e)")

    assert html.count('<a href="#h-größe-1" rel=') == 3
    assert '<a href="https://example.com/#e" target="_blank"' in html


def test_a_reference_links_to_a_heading_and_stores_no_private_heading(alice):
    project = alice.create("projects", name="Hiring", visibility="private")
    shared_page = alice.create("pages", title="Guide")
    private_page = alice.create("pages", title="Offer", project_id=project.id)
    references = [f"[Name](ref:page:{page.id}#Q&A%20(new))" for page in (shared_page, private_page)]

    page = alice.create("pages", title="Index", body=" ".join(references))

    assert f'{shared_page.path}#h-qa-new"' in alice.get_html(page.path)
    assert page["body"] == f"{references[0]} [page](ref:page:{private_page.id})"
