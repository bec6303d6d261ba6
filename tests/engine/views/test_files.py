"""The file viewer."""

import io
import re

import pytest
from PIL import Image, ImageChops

from tests.engine.integrations.documents import build_pdf
from workspaces.formats.page_images import draw_page


def get_viewer_text(html):
    return re.search(r'<pre class="preformatted">(.*?)</pre>', html, re.S)[1]


def test_a_pdf_opens_at_any_page(alice):
    pdf = build_pdf(*([f"Clause {number} applies."] for number in range(1, 1201)))
    path = f"files/{alice.upload_file('files', pdf, 'Terms.pdf').json()['id']}/"

    for query, expected_number in [("", 1), ("?page=1111", 1111), ("?page=9999", 1200)]:
        html = alice.get_html(path + query)
        assert get_viewer_text(html) == f"Clause {expected_number} applies."
        assert f'src="page-image/?page={expected_number}"' in html
    for query in ("page=-1", "span=5", "passage=1"):
        response = alice.web_client.get(f"/w/{alice.workspace_id}/{path}?{query}")
        assert response.status_code == 400


def test_the_parts_of_a_long_text_contain_all_of_it(alice):
    lines = [f"## Page {number}" for number in range(4000)]
    path = f"files/{alice.upload_file('files', '\n'.join(lines).encode(), 'Log.txt').json()['id']}/"

    pages = [alice.get_html(f"{path}?page={number}") for number in (1, 2, 3)]

    assert "\n".join(map(get_viewer_text, pages)).splitlines() == lines
    assert re.search(r'aria-label="Next part"(?! href)', pages[-1])


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_page_image_highlights_only_the_passage(rotation):
    lines = ["Ships enter by the north gate.", "The mooring fee is 40 euros.", "Dogs stay aboard."]
    # PDFium rebuilds the cross-reference table, whose offsets this shifts.
    pdf = build_pdf(["Cover"], lines).replace(b"/MediaBox", b"/Rotate %d/MediaBox" % rotation)

    plain_image, highlighted_image = (
        Image.open(io.BytesIO(draw_page(pdf, 2, text)))
        for text in ("", "**The mooring** fees^1 is 40")
    )

    difference = ImageChops.difference(plain_image, highlighted_image).getchannel("B")
    box = difference.point(lambda value: 255 * (value > 40)).getbbox()
    left, top, right, bottom = (round(pixel * 842 / 1800) for pixel in box)
    # The second line starts at (50, 752) in PDF units, in a 10-point font.
    if rotation:
        assert (left, top, right) == pytest.approx((749, 49, 761), abs=3)
    else:
        assert (left, top, bottom) == pytest.approx((49, 81, 93), abs=3)
