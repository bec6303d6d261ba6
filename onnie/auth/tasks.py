from smtplib import SMTPException

from celery import shared_task
from django.conf import settings
from django.contrib.auth.tokens import default_token_generator
from django.core.mail import send_mail
from django.db import connection
from django.utils.http import urlsafe_base64_encode

from workspaces.models import User


@shared_task(autoretry_for=(SMTPException, OSError), retry_backoff=10, max_retries=4)
def mail_reset_link(user_id: str) -> None:
    user = User.objects.get(pk=user_id)
    connection.close()
    uidb64 = urlsafe_base64_encode(user_id.encode())
    token = default_token_generator.make_token(user)
    text = (
        "To choose a new password for Onnie, open this link within an hour:\n\n"
        # Never the request's Host header, which the client controls.
        f"{settings.ONNIE_URL}/password/reset/{uidb64}/{token}/\n\n"
        "If you did not ask for this, your password stays as it is.\n"
    )
    send_mail("Choose a new password", text, None, [user.email])
