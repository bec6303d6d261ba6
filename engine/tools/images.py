from dataclasses import replace
from typing import Annotated

from django.conf import settings
from django.core.exceptions import ValidationError
from pydantic import Field

from engine.executions.audience import Audience
from engine.integrations.status import can_generate_images
from engine.providers.types import Endpoint, Model, ProviderError
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import DeferredCall, Result
from engine.tools.files import show_file
from workspaces.formats.documents import Document, read_document
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.realtime.event_loop import run_in_thread

GeneratedImage = tuple[bytes, Document | None]


@tool("Making an image", is_personal=True, is_configured=can_generate_images, is_on_demand=True)
def generate_image(
    ctx: ToolContext, prompt: Annotated[str, Field(min_length=1)]
) -> DeferredCall[GeneratedImage]:
    """Make and show an image."""
    from engine.billing import ledger  # Lazy import: the web process does not need the price list.
    from engine.billing.image_calls import generate_image_within_budget
    from engine.billing.reservations import BudgetError
    from engine.integrations.fetch import download_url

    url = settings.ONNIE_IMAGE_URL
    endpoint = Endpoint(url, settings.ONNIE_IMAGE_KEY) if url else ctx.slot.model.endpoint
    model = Model(endpoint, settings.ONNIE_IMAGE_MODEL)
    owner_fields = ledger.get_execution_owner_fields(ctx.writer.chat, ctx.execution)

    async def request_image() -> GeneratedImage:
        try:
            image = await generate_image_within_budget(model, prompt, owner_fields)
        except (BudgetError, ProviderError) as error:
            raise ValidationError(str(error)) from error
        try:
            if isinstance(image, str):
                _, image = await download_url(image, [endpoint.host])
            return image, await run_in_thread(read_document, image, "", 0)
        except ValidationError, FileParseError:
            return b"", None

    def store_image(ctx: ToolContext, image: GeneratedImage) -> Result:
        data, document = image
        if document is None or not document.preview:
            return Result("Error: what came back is no image.", "Could not make an image", ok=False)
        name = f"{' '.join(prompt.split()[:8])[:60].rstrip('.,')}.{document.media_type[6:]}"
        return replace(show_file(ctx, name, data, document), narration="Made an image")

    host = endpoint.host
    audience = Audience.for_third_party(f"images:{host}", f"the image service ({host})")
    return DeferredCall(request_image, store_image, at_most_once=True, audience=audience)
