"""Renders blocks as a PDF. Typst gets them as JSON data, so their text is never its markup."""

from functools import partial
from importlib.resources import files
from importlib.util import find_spec

import msgspec
import typst

from workspaces.formats.generated.blocks import Block, needs_landscape

FONT_PACKAGES = (
    "fontpkg_noto_sans",
    "justmytype_intl_rtl",
    "justmytype_intl_sea",
    "justmytype_intl_south_asia",
    "noto_cjk_sans_jp_regular",
)
MISSING_GLYPH_WARNING = "No font on this server has some of its characters, so they show as boxes."


def render_pdf(blocks: list[Block], title: str) -> tuple[bytes, str]:
    """Return the PDF and a warning. The system's fonts serve for what `FONT_PACKAGES` lack."""
    content = {"title": title, "is_landscape": needs_landscape(blocks), "blocks": blocks}
    compile_pdf = partial(
        typst.compile,
        files(__package__).joinpath("document.typ").read_bytes(),
        font_paths=_list_font_directories(),
        sys_inputs={"content": msgspec.json.encode(content).decode()},
    )
    try:
        data, warning = compile_pdf(pdf_standards=["a-2b"]), ""
    except typst.TypstError:  # Only PDF/A makes a missing glyph an error.
        data, warning = compile_pdf(), MISSING_GLYPH_WARNING
    assert isinstance(data, bytes)
    return data, warning


def _list_font_directories() -> list[str]:
    """The packages serve only as data, so none of them is imported."""
    specs = filter(None, map(find_spec, FONT_PACKAGES))
    return [directory for spec in specs for directory in spec.submodule_search_locations or ()]
