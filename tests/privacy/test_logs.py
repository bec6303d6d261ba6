"""Chat text stays out of logs and out of the broker."""

import json
import logging
import re
import sys
from base64 import b64decode
from itertools import takewhile

import pytest
from django.db import DataError
from redis import Redis

from onnie.diagnostics.logs import RedactingFormatter
from tests.support.scripted_model import Call, RawResponse


def test_no_log_contains_chat_text_even_after_errors(site, private_chat, model):
    secret, chat = private_chat.secret, private_chat.chat
    model.queue_steps(Call(secret, secret), RawResponse(400, {"error": {"message": secret}}))
    assert chat.run_turn(secret)["status"] == "failed"
    assert private_chat.owner.post(f"chats/{chat.id}/messages/", variant=secret).status_code == 400
    with pytest.raises(DataError, match=secret):
        private_chat.owner.run_sql("SELECT title::integer FROM engine_chats")

    logs = [path.read_text(errors="replace") for path in site.data_directory.path.glob("logs/*")]

    assert any("database system is ready" in log_text for log_text in logs)
    assert not any(secret in log_text for log_text in [site.output, *logs])


@pytest.mark.parametrize("logger", ["daphne.server", "celery.app.trace"])
def test_a_crash_is_logged_by_exception_type_and_location_only(logger):
    try:
        int("text " + "of a chat".upper())
    except ValueError as error:
        record = logging.LogRecord(logger, 40, "", 0, "Raised %r", (error,), sys.exc_info())

    line = RedactingFormatter().format(record)

    assert "ValueError" in line
    assert "test_logs.py" in line
    assert "OF A CHAT" not in line


def test_workers_are_called_with_ids_only(alice, settings):
    chat, valkey = alice.create_chat(), Redis.from_url(settings.REDIS_URL)
    with valkey.monitor() as monitor:
        execution_id = chat.run_turn("A confidence")["id"]
        valkey.echo("end of test")
        commands = (entry["command"] for entry in monitor.listen())
        lines = list(takewhile(lambda line: line != "ECHO end of test", commands))

    messages = [line for line in lines if line.startswith("LPUSH") and "run_execution" in line]
    bodies = [re.search(r'"body": ?"([^"]+)"', message)[1] for message in messages]
    calls = [json.loads(b64decode(body))[:2] for body in bodies]
    assert [[execution_id, str(alice.user.id)], {}] in calls
    assert not any("confidence" in message for message in messages)
