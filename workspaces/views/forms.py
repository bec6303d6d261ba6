from typing import Any
from uuid import UUID

from allauth.account import forms as allauth
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest

from workspaces.time_zones import get_current_names
from workspaces.views.parameters import parse_uuid

PASSWORD_HINT = "At least 8 characters, and not a common password."


class NameForm(forms.Form):
    """The name of a person, a workspace or a token."""

    name = forms.CharField(max_length=100, widget=forms.TextInput({"autocomplete": "off"}))


class TimeZoneForm(forms.Form):
    time_zone = forms.ChoiceField(widget=forms.Select({"data-shows-time-zone": True}))

    def __init__(self, request: HttpRequest, current_name: str) -> None:
        form_data = request.POST if request.POST.get("do") == "time-zone" else None
        super().__init__(form_data, initial={"time_zone": current_name})
        field: Any = self.fields["time_zone"]
        names = sorted(get_current_names() | {current_name})
        field.choices = [(name, name.replace("_", " ")) for name in names]


class JoinForm(forms.Form):
    name = forms.CharField(
        label="Your name",
        max_length=100,
        widget=forms.TextInput({"autocomplete": "name", "autofocus": True}),
    )
    email = forms.EmailField(
        label="E-mail", max_length=254, widget=forms.EmailInput({"autocomplete": "username"})
    )
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        help_text=PASSWORD_HINT,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


class LogInForm(allauth.LoginForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _drop_placeholders(self)
        self.fields["password" if self.is_bound else "login"].widget.attrs["autofocus"] = True


class ChangePasswordForm(allauth.ChangePasswordForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _drop_placeholders(self)
        self.fields["oldpassword"].widget.attrs["autofocus"] = True
        self.fields["password1"].help_text = PASSWORD_HINT


def _drop_placeholders(form: forms.Form) -> None:
    """Remove allauth's placeholders, which only repeat the labels."""
    for field in form.fields.values():
        del field.widget.attrs["placeholder"]


def build_name_form(request: HttpRequest, action: str, name: str = "") -> NameForm:
    """Return one of a page's several forms, bound only if the hidden field `do` equals `action`."""
    form_data = request.POST if request.POST.get("do") == action else None
    return NameForm(form_data, auto_id=f"{action}-%s", initial={"name": name})


def get_posted_id(request: HttpRequest) -> UUID:
    return parse_uuid(request.POST.get("id", ""), "id")
