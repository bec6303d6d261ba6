"""Converts the HTML pages of Notion, Confluence and other sources to Markdown."""

import re
from dataclasses import dataclass

from bs4 import BeautifulSoup, Tag

from workspaces.core.text import sanitize_text
from workspaces.formats.documents.html import convert_html_to_markdown
from workspaces.formats.documents.markup import format_checkbox
from workspaces.formats.subprocess_runner import FileParseError

_CHECKBOX_ITEM_PATTERN = re.compile(
    rf"^([ >]*- )({format_checkbox(True)}|{format_checkbox(False)}) *", re.MULTILINE
)


@dataclass
class ConfluencePage:
    title: str
    body: str
    ancestor_urls: list[str]  # From the space's index to the parent.
    attachment_names: dict[str, str]  # By URL. An attachment's entry is named by its id.
    headings: dict[str, str]  # The text of each heading, by its element's id.


def read_html_page(data: bytes) -> tuple[str, str]:
    """Return the title and the body."""
    soup = BeautifulSoup(data, "lxml")
    title, heading = _get_text(soup.title), soup.find("h1")
    if heading and title in ("", _get_text(heading)):
        title = _get_text(heading.extract())
    return title, _convert_element(soup)


def read_notion_page(html: str) -> tuple[str, str]:
    """Return the title and the body, which starts with a row's properties."""
    soup = BeautifulSoup(html, "lxml")
    heading = soup.find("h1", class_="page-title")
    title = _get_text(heading.extract() if heading else soup.title)
    for element in soup.find_all(class_=["property-icon", "page-header-icon", "table_of_contents"]):
        element.extract()
    for element in soup.find_all("img", class_="icon"):
        element.extract()
    for checkbox in soup.find_all("div", class_="checkbox"):
        _convert_to_checkbox(
            checkbox, is_checked="checkbox-on" in checkbox.get_attribute_list("class")
        )
    for value in soup.find_all("span", class_="selected-value"):
        if value.find_next_sibling():
            value.append(", ")
    for equation in soup.find_all("span", class_="katex"):
        equation.string = f"${_get_text(equation.find('annotation'))}$"
    for row in soup.select("table.properties tr"):
        for cell in row.find_all(["th", "td"]):
            cell.append(": " * (cell.name == "th"))
            cell.name = "span"
        row.name = "p"
    for element in soup.select("table.properties, table.properties > tbody"):
        element.name = "div"
    for callout in soup.find_all(class_="callout"):
        callout.name = "blockquote"
    _merge_adjacent_lists(soup)
    return title, _convert_element(soup)


def read_confluence_page(html: str) -> ConfluencePage:
    soup = BeautifulSoup(html, "lxml")
    breadcrumbs = soup.select("#breadcrumbs a[href]")
    title = _get_text(soup.find(id="title-text") or soup.title)
    space_prefix = f"{_get_text(breadcrumbs[0])} : " if breadcrumbs else ""
    if not (content := soup.find(id="main-content")):
        raise FileParseError("It is not a Confluence page.")
    attachment_names = {}
    for section in soup.find_all("div", class_="pageSection"):
        if section.find(id="attachments"):
            links = [link.extract() for link in section.find_all("a", href=True)]
            attachment_names = {str(link["href"]): _get_text(link) for link in links}
            for box in section.find_all("div", class_="greybox"):
                box.name = "ul"
                box.clear()
                for link in links:
                    box.append(link)
                    link.wrap(soup.new_tag("li"))
        content.append(section)  # The attachments or the comments.
    for image in content.find_all("img"):
        if alias := image.get("data-linked-resource-default-alias"):
            image["alt"] = image.get("alt") or alias
            attachment_names.setdefault(str(image.get("src")), str(alias))
        elif re.search(r"(^|/)images/icons/|/emoticons/", str(image.get("src"))):
            image.replace_with(str(image.get("data-emoji-fallback") or image.get("alt") or ""))
    _convert_macros(content)
    has_space_prefix = bool(breadcrumbs) and title.startswith(space_prefix)
    title = title.removeprefix(space_prefix) if has_space_prefix else title.split(" : ", 1)[-1]
    ancestor_urls = [str(link["href"]) for link in breadcrumbs]
    heading_elements = content.find_all(re.compile("^h[1-6]$"), id=True)
    headings = {str(heading["id"]): _get_text(heading) for heading in heading_elements}
    body = _convert_element(content)
    return ConfluencePage(title, body, ancestor_urls, attachment_names, headings)


def read_confluence_tree(html: str) -> list[tuple[str, str | None]]:
    """Return the URL of each page that a space's index lists, with its parent's URL."""
    page_urls = []
    for link in BeautifulSoup(html, "lxml").select("li > a[href]"):
        parent_item = link.parent.find_parent("li") if link.parent else None
        parent_link = parent_item.find("a", href=True) if parent_item else None
        page_urls.append((str(link["href"]), str(parent_link["href"]) if parent_link else None))
    return page_urls


def _convert_macros(content: Tag) -> None:
    for element in content.find_all(class_=["toc-macro", "aui-icon"]):
        element.extract()
    for panel in content.find_all(class_="confluence-information-macro"):
        panel.name = "blockquote"
    for task in content.select("ul.inline-task-list > li"):
        checkbox = Tag(name="input")
        _convert_to_checkbox(checkbox, is_checked="checked" in task.get_attribute_list("class"))
        task.insert(0, checkbox)
    for user_link in content.find_all("a", class_="confluence-userlink"):
        user_link.unwrap()


def _convert_to_checkbox(element: Tag, *, is_checked: bool) -> None:
    element.name = "input"
    element.attrs = {"type": "checkbox", "checked": ""} if is_checked else {"type": "checkbox"}


def _merge_adjacent_lists(soup: BeautifulSoup) -> None:
    """Notion writes a list for each item."""
    for element in soup.find_all(["ul", "ol"]):
        sibling = element.previous_sibling
        if isinstance(sibling, Tag) and sibling.name == element.name:
            sibling.extend(list(element.extract().children))


def _get_text(element: Tag | None) -> str:
    return " ".join(element.get_text().split()) if element else ""


def _convert_element(element: Tag) -> str:
    markdown = sanitize_text(convert_html_to_markdown(str(element)))
    return _CHECKBOX_ITEM_PATTERN.sub(
        lambda item: f"{item[1]}[{'x' if item[2] == format_checkbox(True) else ' '}] ", markdown
    )
