"""A ZIP package of XML parts, as in Office Open XML, OpenDocument and EPUB."""

import io
import posixpath
import zipfile
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

type Element = Any  # An lxml element. lxml has no type annotations.

_XML_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, huge_tree=True)
_MEDIA_EXTENSIONS = (".png", ".jpg", ".jpeg", ".gif", ".tiff", ".emf", ".wmf", ".mp4", ".mp3")


class Relationship(NamedTuple):
    type: str  # The last segment of its URI.
    target: str  # A part's name, or an external URL.


class Package:
    def __init__(self, data: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(data))
        self.names = set(self.archive.namelist())
        self.edited_parts: dict[str, Element] = {}

    def parse_part(self, name: str) -> Element:
        return etree.fromstring(self.archive.read(name), _XML_PARSER)

    def edit_part(self, name: str) -> Element:
        """Return the root of the part `name`. `serialize_package` includes any changes to it."""
        if name not in self.edited_parts:
            self.edited_parts[name] = self.parse_part(name)
        return self.edited_parts[name]

    def serialize_package(self) -> bytes:
        """Return the edited package. Its media files are empty, since only text is read."""
        with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
            for name in dict.fromkeys(self.archive.namelist()):
                if name in self.edited_parts:
                    archive.writestr(
                        name, etree.tostring(self.edited_parts[name], encoding="utf-8")
                    )
                else:
                    is_media = name.lower().endswith(_MEDIA_EXTENSIONS)
                    archive.writestr(name, b"" if is_media else self.archive.read(name))
        return output.getvalue()

    def read_relationships(self, name: str) -> dict[str, Relationship]:
        """Return the relationships of the part `name` by id. The package's own name is ""."""
        directory, file_name = posixpath.split(name)
        if (path := posixpath.join(directory, "_rels", f"{file_name}.rels")) not in self.names:
            return {}
        relationships = {}
        for element in self.parse_part(path):
            target = element.get("Target", "")
            if element.get("TargetMode") != "External":
                target = resolve_path(name, target)
            type_name = element.get("Type", "").rpartition("/")[2]
            relationships[element.get("Id")] = Relationship(type_name, target)
        return relationships

    def find_related_parts(self, name: str, *types: str) -> list[str]:
        relationships = self.read_relationships(name).values()
        return [
            item.target
            for item in relationships
            if item.type in types and item.target in self.names
        ]

    def find_main_part(self, default_name: str) -> str:
        return next(iter(self.find_related_parts("", "officeDocument")), default_name)


def resolve_path(source_name: str, reference: str) -> str:
    path = posixpath.join(posixpath.dirname(source_name), unquote(reference))
    return posixpath.normpath(path).lstrip("/")


def get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def get_attribute(element: Element | None, local_name: str, default: str = "") -> str:
    """Return an attribute in any namespace, since strict and transitional files differ in them."""
    items = [] if element is None else element.attrib.items()
    return next((value for name, value in items if name.rpartition("}")[2] == local_name), default)


def get_relationship_id(element: Element) -> str:
    return next((value for name, value in element.attrib.items() if name.endswith("}id")), "")


def create_element(
    sibling: Element, local_name: str, *children: Element, text: str = ""
) -> Element:
    """Return a new element in the namespace of `sibling`."""
    element = sibling.makeelement(etree.QName(etree.QName(sibling).namespace, local_name))
    element.text = text or None
    element.extend(children)
    if text:
        element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return element


def replace_with_text(element: Element, text: str) -> None:
    """Replace `element` in mixed content, and keep the text that follows it."""
    parent, previous_element = element.getparent(), element.getprevious()
    if previous_element is None:
        parent.text = f"{parent.text or ''}{text}{element.tail or ''}"
    else:
        previous_element.tail = f"{previous_element.tail or ''}{text}{element.tail or ''}"
    parent.remove(element)


def join_paragraph_texts(element: Element) -> str:
    """Return the text of the Office Open XML paragraphs in `element`."""
    return " ".join(
        "".join(item.itertext("{*}t", with_tail=False)) for item in element.iter("{*}p")
    )
