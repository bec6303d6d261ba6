"""Maps the characters of symbol fonts, which have no Unicode meaning, to Unicode."""

_SYMBOL_FONT = {
    **dict(zip(b"abcdefghiklmnopqrstuwxyz", "αβχδεφγηικλμνοπθρστυωξψζ", strict=True)),
    **dict(zip(b"CDFGLPQSWXY", "ΧΔΦΓΛΠΘΣΩΞΨ", strict=True)),
    **dict(zip(b"\x2d\xa3\xa5\xac\xae\xb0\xb1\xb3\xb4\xb7", "−≤∞←→°±≥×•", strict=True)),
    **dict(zip(b"\xb8\xb9\xbb\xd2\xd3\xd4\xd6\xe2\xe3\xe4", "÷≠≈®©™√®©™", strict=True)),
}
_FONTS = {
    "symbol": _SYMBOL_FONT,
    "wingdings": dict(
        zip(b"opqr\xa8xy\xfd\xfe\xfb\xfc\xa7\xe0\xe8", "☐☐☐☐☐☒☒☒☒✗✓•→→", strict=True)
    ),
    "wingdings 2": dict(zip(b"\xa3*QRSTOP", "☐☐☒☒☒☒✗✓", strict=True)),
}


def translate_symbols(text: str, font_name: str) -> str:
    """Word stores a symbol as its code in the font, with or without the offset U+F000."""
    if (table := _FONTS.get(font_name.lower())) is None:
        return text
    codes = (ord(character) - 0xF000 * ("\uf020" <= character <= "\uf0ff") for character in text)
    return "".join(table.get(code, chr(code)) for code in codes)
