"""The first-run page's forms. Responses contain only errors, never the submitted values."""

from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.http import QueryDict

from engine.actions.connections import (
    MAX_CONTEXT_TOKENS,
    MIN_CONTEXT_TOKENS,
    SLOTS,
    get_default_name,
    validate_endpoint,
)
from engine.providers.presets import PRESETS
from onnie.supervisor.local_model import DEFAULT_MODEL

OTHER_URL_CHOICE, SKIP_CHOICE = "url", "later"
MAIN_SLOT = next(iter(SLOTS))


def _build_text_input(**attrs: str) -> forms.TextInput:
    return forms.TextInput({"autocomplete": "off", "spellcheck": "false", **attrs})


class Form(forms.Form):
    @classmethod
    def parse_data(cls, data: QueryDict, **options: Any) -> dict[str, Any]:
        form = cls(data, **options)
        if not form.is_valid():
            errors = form.errors.as_data()
            raise ValidationError({form.add_prefix(name): errors[name] for name in errors})
        return form.cleaned_data


class AccountForm(Form):
    name = forms.CharField(
        label="Your name",
        max_length=100,
        widget=_build_text_input(autocomplete="name", autofocus="autofocus"),
    )
    email = forms.EmailField(
        label="E-mail", max_length=254, widget=forms.EmailInput({"autocomplete": "username"})
    )
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput(
            {"autocomplete": "new-password", "placeholder": "At least 8 characters"}
        ),
    )
    workspace = forms.CharField(
        label="Workspace name",
        max_length=100,
        widget=_build_text_input(autocomplete="organization", placeholder="Your team or company"),
    )


class EndpointForm(Form):
    """`cleaned_data` contains `connection` (the connection's name) and `endpoint`."""

    provider = forms.ChoiceField(
        choices=[*((preset.key, preset.label) for preset in PRESETS), (OTHER_URL_CHOICE, "Any URL")]
    )
    base_url = forms.CharField(
        label="URL",
        required=False,
        max_length=500,
        widget=_build_text_input(inputmode="url", placeholder="https://models.example.com/v1"),
    )
    api_key = forms.CharField(
        label="API key",
        required=False,
        max_length=10_000,
        help_text="Encrypted, and never shown again.",
        # With "off", browsers would still fill in a saved password.
        widget=forms.PasswordInput({"autocomplete": "one-time-code"}),
    )

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        preset = next((item for item in PRESETS if item.key == data["provider"]), None)
        if preset and preset.needs_key and not data["api_key"]:
            raise ValidationError({"api_key": f"{preset.label} needs an API key."})
        url = data["base_url"] or (preset.base_url if preset else "")
        try:
            endpoint = validate_endpoint(url, data["api_key"])
        except ValidationError as error:
            raise ValidationError({"base_url": error}) from error
        name = preset.key if preset else get_default_name(endpoint)
        return {"connection": name, "endpoint": endpoint}


class SlotForm(Form):
    """`prefix` is the slot's name."""

    model = forms.CharField(
        required=False, max_length=200, widget=_build_text_input(list="model-options")
    )
    window = forms.IntegerField(
        required=False,
        min_value=MIN_CONTEXT_TOKENS,
        max_value=MAX_CONTEXT_TOKENS,
        widget=_build_text_input(inputmode="numeric", placeholder="Auto window"),
    )

    def __init__(self, data: QueryDict | None = None, *, prefix: str) -> None:
        super().__init__(data, prefix=prefix)
        self.title = prefix.replace("-", ", ").capitalize()
        model, is_main = self.fields["model"], prefix == MAIN_SLOT
        model.required = is_main
        model.widget.attrs["placeholder"] = "Choose or type a name" if is_main else "Same model"


class LocalForm(Form):
    source = forms.CharField(
        label="Hugging Face name or .gguf file",
        initial=DEFAULT_MODEL,
        max_length=1000,
        widget=_build_text_input(),
    )
