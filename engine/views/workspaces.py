from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from engine.actions.workspaces import create_own_workspace
from workspaces.auth.authentication import get_authenticated_user
from workspaces.views.account import handle_account_deletion
from workspaces.views.forms import NameForm


def show_workspace_form(request: HttpRequest) -> HttpResponse:
    if request.POST.get("do") == "delete":
        return handle_account_deletion(request)
    form = NameForm(request.POST if request.method == "POST" else None)
    form.fields["name"].widget.attrs.update(autofocus=True, placeholder="Your team or company")
    if form.is_valid():
        user = get_authenticated_user(request)
        member = create_own_workspace(actor=user, name=form.cleaned_data["name"])
        return redirect("new_chat", member.workspace_id)
    return render(request, "workspace/new.html", {"form": form})
