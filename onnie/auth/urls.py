from django.conf import settings
from django.urls import path

from onnie.auth import oidc, reset

urlpatterns = [
    path("password/reset/", reset.request_reset_link, name="password_reset"),
    path("password/reset/<uidb64>/<token>/", reset.SetPasswordView.as_view(), name="set_password"),
]
if settings.ONNIE_OIDC_URL:
    urlpatterns += [
        path("oidc/<provider_id>/login/", oidc.log_in, name="openid_connect_login"),
        path("oidc/<provider_id>/callback/", oidc.callback, name="openid_connect_callback"),
    ]
