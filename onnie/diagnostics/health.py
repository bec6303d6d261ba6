"""`/healthz` and `/metrics`. The probe runs a real task: a stuck worker still answers pings."""

from uuid import uuid4

import kombu.exceptions
import redis
from celery import shared_task
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, connection
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare

from engine.metrics import render_exposition
from workspaces.auth.authentication import get_bearer_secret
from workspaces.db.slow_requests import release_connection
from workspaces.realtime.event_loop import valkey

TIMEOUT_SECONDS = 2


@shared_task
def echo(cache_key: str) -> None:
    valkey.rpush(cache_key, 1)
    valkey.expire(cache_key, TIMEOUT_SECONDS)


def find_unhealthy_service() -> str | None:
    cache_key = f"healthz:{uuid4()}"
    try:
        connection.ensure_connection()
        connection.close()
        echo.apply_async((cache_key,), expires=TIMEOUT_SECONDS)
        return None if valkey.blpop([cache_key], TIMEOUT_SECONDS) else "worker"
    except DatabaseError:
        return "database"
    except redis.RedisError, kombu.exceptions.OperationalError:
        return "broker"


@login_not_required
def check_health(request: HttpRequest) -> JsonResponse:
    with release_connection():
        service = find_unhealthy_service()
    if service:
        return JsonResponse({"status": f"the {service} does not respond"}, status=503)
    return JsonResponse({"status": "ok"})


@login_not_required
def export_metrics(request: HttpRequest) -> HttpResponse:
    if not settings.ONNIE_METRICS_TOKEN:
        raise Http404
    if not constant_time_compare(get_bearer_secret(request) or "", settings.ONNIE_METRICS_TOKEN):
        return HttpResponse(status=401, headers={"WWW-Authenticate": "Bearer"})
    try:
        return HttpResponse(render_exposition(), "text/plain; version=0.0.4; charset=utf-8")
    except redis.RedisError:
        return HttpResponse(status=503)
