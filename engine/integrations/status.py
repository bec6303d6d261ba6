"""Reports which integrations are configured, for the settings page and `onnie doctor`."""

from typing import NamedTuple

from django.conf import settings

SEARCH_SETUP_HINT = (
    "Set `ONNIE_SEARCH` to `ddgs`, to `searxng` with `ONNIE_SEARCH_URL`, or to `brave` or "
    "`tavily` with `ONNIE_SEARCH_KEY`."
)
IMAGES_SETUP_HINT = (
    "Set `ONNIE_IMAGE_MODEL`, such as `gpt-image-1`. If the chat model's provider does not "
    "have it, also set `ONNIE_IMAGE_URL` and `ONNIE_IMAGE_KEY`."
)


class Feature(NamedTuple):
    name: str
    tool: str
    is_enabled: bool
    detail: str  # The configuration if enabled, otherwise setup instructions.


def can_search() -> bool:
    required_settings = {
        "ddgs": True,
        "searxng": settings.ONNIE_SEARCH_URL,
        "brave": settings.ONNIE_SEARCH_KEY,
        "tavily": settings.ONNIE_SEARCH_KEY,
    }
    return bool(required_settings.get(settings.ONNIE_SEARCH))


def can_fetch() -> bool:
    return bool(settings.ONNIE_FETCH)


def can_generate_images() -> bool:
    return bool(settings.ONNIE_IMAGE_MODEL)


def list_features() -> list[Feature]:
    engine_name = (
        "public search engines" if settings.ONNIE_SEARCH == "ddgs" else settings.ONNIE_SEARCH
    )
    search_detail = f"Queries go to {engine_name}." if can_search() else SEARCH_SETUP_HINT
    fetch_detail = "Public addresses only." if can_fetch() else "Set `ONNIE_FETCH` to `true`."
    images_detail = (
        f"With {settings.ONNIE_IMAGE_MODEL}." if can_generate_images() else IMAGES_SETUP_HINT
    )
    return [
        Feature("Running code", "run_code", True, "In a sandbox with no files or network."),
        Feature("Web search", "web_search", can_search(), search_detail),
        Feature("Reading web pages", "fetch_url", can_fetch(), fetch_detail),
        Feature("Making images", "generate_image", can_generate_images(), images_detail),
    ]
