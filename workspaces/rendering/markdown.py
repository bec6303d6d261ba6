"""The Markdown renderer. Its output is sanitised HTML."""

from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any

import nh3
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.common.normalize_url import validateLink
from markdown_it.token import Token

from workspaces.db.slow_requests import offload_if_over_budget
from workspaces.rendering.anchors import add_anchors
from workspaces.rendering.highlighting import CpuBudget, CpuBudgetExceededError, highlight_code
from workspaces.rendering.references import (
    REFERENCE_URL_PATTERN,
    insert_placeholders,
    render_placeholder,
)

# Text that exceeds the length or parsing time limit is rendered as plain text.
MAX_CHARACTERS = 200_000
PARSE_BUDGET_SECONDS = 0.5
HIGHLIGHT_BUDGET_SECONDS = 0.5
ESTIMATED_SECONDS_PER_CHARACTER = 3e-6
# Limits the expanded size, since one long link definition can be referenced many times.
MAX_LINK_CHARACTERS = 5_000_000


def _check_cpu_budget(state: Any, *_: Any) -> bool:
    """A parser rule that never matches. It runs first at every step, to check the deadline."""
    state.env["cpu_budget"].check_deadline()
    return False


def _render_code_block(
    _renderer: Any, tokens: Sequence[Token], index: int, _: Any, env: Any
) -> str:
    language = tokens[index].info.strip().partition(" ")[0][:30]
    html = highlight_code(tokens[index].content, language, env["cpu_budget"])
    return (
        f'<div class="code"><div class="code-header"><span>{escape(language)}</span>'
        f'<button type="button" class="copy-code">Copy</button></div>'
        f"<pre><code>{html}</code></pre></div>"
    )


def _render_image_as_link(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # Loading an image would leak any data that a model put in its URL to that host.
    if REFERENCE_URL_PATTERN.fullmatch(url := escape(str(tokens[index].attrs["src"]))):
        return render_placeholder(f"shown {url}")
    return f'<a href="{url}" target="_blank">{escape(tokens[index].content) or url}</a>'


def _render_link_open(renderer: Any, tokens: Sequence[Token], index: int, *arguments: Any) -> str:
    if not str(tokens[index].attrs["href"]).startswith("#"):
        tokens[index].attrs["target"] = "_blank"
    return str(renderer.renderToken(tokens, index, *arguments))


def _render_heading_open(
    renderer: Any, tokens: Sequence[Token], index: int, *arguments: Any
) -> str:
    wrapper_html = '<div class="heading">' if "id" in tokens[index].attrs else ""
    return wrapper_html + str(renderer.renderToken(tokens, index, *arguments))


def _render_heading_close(
    renderer: Any, tokens: Sequence[Token], index: int, *arguments: Any
) -> str:
    """The link follows the heading, so that it is no part of the heading's accessible name."""
    html = str(renderer.renderToken(tokens, index, *arguments))
    if anchor := tokens[index - 2].attrs.get("id"):
        html += f'<a class="heading-link" href="#{anchor}" title="Link to this section"></a></div>'
    return html


def _render_table_cell(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # The Content-Security-Policy forbids the style attribute that the parser would write.
    alignment = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="{alignment}">' if alignment else f"<{tokens[index].tag}>"


def _replace_reference_links(state: Any) -> None:
    """Replace each link to an entity, including its link text, with a placeholder."""
    for block in state.tokens:
        children, new_children = iter(block.children or []), []
        for token in children:
            if token.type == "link_open" and REFERENCE_URL_PATTERN.fullmatch(
                url := token.attrs["href"]
            ):
                next(inner_token for inner_token in children if inner_token.type == "link_close")
                token = Token("html_inline", "", 0, content=render_placeholder(url))
            new_children.append(token)
        block.children = new_children


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Reject a malformed `ref:` URL, so that it is rendered as plain text."""
        is_reference = url.lower().startswith("ref:")
        return bool(REFERENCE_URL_PATTERN.fullmatch(url)) if is_reference else validateLink(url)


_parser = _Parser(
    "gfm-like2",
    {"html": False, "breaks": True, "alerts": False, "strikethrough_single_tilde": False},
)
_parser.block.ruler.before(
    "table", "cpu_budget", _check_cpu_budget, {"alt": ["paragraph", "blockquote"]}
)
_parser.inline.ruler.before("text", "cpu_budget", _check_cpu_budget)
_parser.core.ruler.push("references", _replace_reference_links)
_parser.add_render_rule("fence", _render_code_block)
_parser.add_render_rule("code_block", _render_code_block)
_parser.add_render_rule("image", _render_image_as_link)
_parser.add_render_rule("link_open", _render_link_open)
_parser.add_render_rule("heading_open", _render_heading_open)
_parser.add_render_rule("heading_close", _render_heading_close)
_parser.add_render_rule("th_open", _render_table_cell)
_parser.add_render_rule("td_open", _render_table_cell)
if _parser.linkify:
    _parser.linkify.set({"fuzzy_link": False})  # Otherwise "setup.py" is linked as a domain name.

_html_sanitizer = nh3.Cleaner(
    tags=(nh3.ALLOWED_TAGS | {"button", "input"}) - {"img"},
    attributes={
        "*": {"class"},
        "a": {"href", "title"},
        "ol": {"start"},
        "input": {"checked"},
        **{f"h{level}": {"id"} for level in range(1, 7)},
    },
    tag_attribute_values={"a": {"target": {"_blank"}}},
    set_tag_attribute_values={
        "button": {"type": "button"},
        "input": {"type": "checkbox", "disabled": ""},
    },
    url_schemes={"http", "https", "mailto"},
)


def parse_markdown(text: str, limit_multiplier: int = 1) -> tuple[list[Token], dict[str, Any]]:
    """Return the tokens and the link definitions of `text`."""
    offload_if_over_budget(len(text) * ESTIMATED_SECONDS_PER_CHARACTER)
    cpu_budget = CpuBudget(limit_multiplier * PARSE_BUDGET_SECONDS)
    env: dict[str, Any] = {"cpu_budget": cpu_budget, "references": {}}
    if len(text) <= limit_multiplier * MAX_CHARACTERS:
        with suppress(CpuBudgetExceededError):
            tokens, links = _parser.parse(text, env), env["references"]
            link_lengths = (len(link["href"] + link["title"]) for link in links.values())
            max_link_length = max(link_lengths, default=0)
            # The parser drops text that is nested deeper than `maxNesting`.
            is_complete = all(token.level < _parser.options["maxNesting"] - 1 for token in tokens)
            if is_complete and max_link_length * text.count("]") <= MAX_LINK_CHARACTERS:
                return tokens, links
    plain_html = "<p>{}</p>".format(insert_placeholders(text).replace("\n", "<br>"))
    return [Token("html_block", "", 0, content=plain_html)], {}


def render_tokens(tokens: Sequence[Token]) -> SafeString:
    env = {"cpu_budget": CpuBudget(HIGHLIGHT_BUDGET_SECONDS)}
    return mark_safe(_html_sanitizer.clean(_parser.renderer.render(tokens, _parser.options, env)))


def render_markdown(text: str) -> SafeString:
    return render_tokens(parse_markdown(text)[0])


def render_page(text: str) -> SafeString:
    """Render a page, which can be far longer than a reply, with limits scaled to its length."""
    tokens, _ = parse_markdown(text, limit_multiplier=1 + len(text) // 100_000)
    add_anchors(tokens)
    return render_tokens(tokens)
