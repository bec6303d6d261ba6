"""Reads EPUB books."""

from workspaces.core.text import decode_text
from workspaces.formats.documents import Document, markup
from workspaces.formats.documents.html import extract_html_text
from workspaces.formats.documents.package import Package, resolve_path
from workspaces.formats.subprocess_runner import FileParseError

ENCRYPTION_PART = "META-INF/encryption.xml"


def read_epub(data: bytes) -> Document:
    package = Package(data)
    root_name = package.parse_part("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    root = package.parse_part(root_name)
    paths = {
        item.get("id"): resolve_path(root_name, item.get("href", ""))
        for item in root.iter("{*}item")
    }
    chapter_paths = [paths.get(item.get("idref"), "") for item in root.iter("{*}itemref")]
    if ENCRYPTION_PART in package.names:  # It also lists obfuscated fonts.
        references = package.parse_part(ENCRYPTION_PART).iter("{*}CipherReference")
        if any(resolve_path("", item.get("URI", "")) in chapter_paths for item in references):
            raise FileParseError("This book is encrypted by DRM. Use a copy without it.")
    credits = [item.text or "" for item in root.iterfind("{*}metadata//{*}title")][:1]
    credits += [item.text or "" for item in root.iterfind("{*}metadata//{*}creator")]
    css_paths = [path for path in package.names if path.endswith(".css")]
    css = "".join(decode_text(package.archive.read(path))[0] for path in css_paths)
    chapters = [
        extract_html_text(
            decode_text(package.archive.read(path))[0], css=css, should_include_title=False
        )
        for path in chapter_paths
        if path in package.names
    ]
    text = markup.join_blocks(["\n".join(credits), *chapters]) if any(chapters) else ""
    document = Document("application/epub+zip", text)
    if missing_count := len(chapter_paths) - len(chapters):
        document.add_warning(f"Some of its chapters ({missing_count}) are missing from the file.")
    return document
