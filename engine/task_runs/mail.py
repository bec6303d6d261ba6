"""E-mail to a run's owner, if e-mail is configured. The Inbox notifies them in any case."""

from uuid import UUID

from django.conf import settings
from django.core.mail import send_mail

from workspaces.db.transactions import open_user_transaction
from workspaces.models import Task, User
from workspaces.rendering.references import strip_references


def send_owner_email(task_id: UUID, user_id: UUID) -> None:
    with open_user_transaction(user_id):
        task = Task.objects.filter(pk=task_id, trashed_at=None).first()
        user = User.objects.filter(pk=user_id, evaluation_id=None).first()
        if task is None or user is None:
            return
        comments = task.comments.filter(trashed_at=None).order_by("created_at")
        # If a schedule failed, the cause is in the first comment, which has no bot author.
        comment = comments.filter(via_bot_id__isnull=False).last() or comments.first()
    subject = " ".join(f"{task.get_status_display()}: {task.title}".split())
    text = strip_references(comment.body) if comment else ""
    body = f"{text}\n\n{settings.ONNIE_URL}{task.get_absolute_url()}\n"
    send_mail(subject, body, None, [user.email])
