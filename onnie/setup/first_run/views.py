"""The first-run page. It posts with fetch, so a validation error preserves the form's input."""

from collections.abc import Callable
from functools import wraps

from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from engine.actions.connections import SLOTS
from engine.providers.presets import PRESETS
from engine.providers.types import ProviderError
from onnie.setup.first_run.completion import finish_first_run
from onnie.setup.first_run.forms import (
    MAIN_SLOT,
    SKIP_CHOICE,
    AccountForm,
    EndpointForm,
    LocalForm,
    SlotForm,
)
from onnie.setup.first_run.link import get_first_run_token
from onnie.setup.first_run.plans import LocalModelPendingError, build_tested_plan
from onnie.setup.model_setup import local, model_checks
from onnie.setup.model_setup.overview import get_configured_slots
from workspaces.db.slow_requests import release_connection


def require_setup_token(view: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    @login_not_required
    @csrf_exempt  # The token in the path authorises the request; cookies do not.
    @never_cache
    @wraps(view)
    def wrapper(request: HttpRequest, token: str) -> HttpResponse:
        expected_token = get_first_run_token()
        if not (expected_token and constant_time_compare(token, expected_token)):
            raise Http404
        errors: dict[str, list[str]]
        try:
            with release_connection():  # The view may wait for a model.
                return view(request)
        except LocalModelPendingError:
            return JsonResponse({"pending": True}, status=202)
        except ProviderError as error:
            errors = {NON_FIELD_ERRORS: [str(error)]}
        except ValidationError as error:
            has_field_errors = hasattr(error, "error_dict")
            errors = error.message_dict if has_field_errors else {NON_FIELD_ERRORS: error.messages}
        return JsonResponse({"errors": errors}, status=400)

    return wrapper


@require_setup_token
@require_safe
def show_page(request: HttpRequest) -> HttpResponse:
    slots, status = get_configured_slots(), local.get_status()
    context = {
        "account": AccountForm(),
        "configured_slot": slots[MAIN_SLOT] if len(slots) == len(SLOTS) else None,
        "overridden_slots": [name for name in slots if slots[name].from_environment],
        "presets": PRESETS,
        "endpoint": EndpointForm(),
        "slots": [SlotForm(prefix=slot) for slot in SLOTS],
        "local_form": LocalForm(initial={"source": status.source} if status else None),
        "is_local_model_started": status is not None,
        "default_size": local.DEFAULT_MODEL_SIZE_LABEL,
    }
    return render(request, "first_run/page.html", context)


@require_setup_token
@require_POST
def list_models(request: HttpRequest) -> HttpResponse:
    available_models = model_checks.fetch_models(EndpointForm.parse_data(request.POST)["endpoint"])
    return JsonResponse({"models": [model_info.name for model_info in available_models]})


@require_setup_token
@require_POST
def check_plan(request: HttpRequest) -> HttpResponse:
    plan = build_tested_plan(request.POST)
    return JsonResponse({"calls_tools": plan.calls_tools, "verdict": plan.summary})


@require_setup_token
@require_safe
def get_local_progress(request: HttpRequest) -> HttpResponse:
    status = local.get_status()
    public_fields = ("state", "detail", "fraction")  # Excludes `api_key`.
    return JsonResponse({name: getattr(status, name, None) for name in public_fields})


@require_setup_token
@require_POST
def finish_setup(request: HttpRequest) -> HttpResponse:
    account = AccountForm.parse_data(request.POST)
    plan = (
        None
        if request.POST.get("provider", SKIP_CHOICE) == SKIP_CHOICE
        else build_tested_plan(request.POST)
    )
    if plan and not (plan.calls_tools or request.POST.get("chat_only")):
        return JsonResponse({"calls_tools": False, "verdict": plan.summary})
    login(request, finish_first_run(**account, plan=plan))
    return JsonResponse({"next": "/"})
