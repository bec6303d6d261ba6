"""Runs model-generated Python in Monty. Only strings enter and leave the sandbox."""

import ast
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

TIMEOUT_SECONDS = 10
MAX_MEMORY_BYTES = 512 * 2**20
MAX_OUTPUT_LENGTH = 100_000
MAX_CALLS = 200
MAX_PROCESSES = 8
_pool_lock = threading.Lock()

_PRELUDE_CODE = f"""
import json as _json
_builtin_print, _printed_length = print, [0]

def print(*values, sep=" ", end="\\n", **ignored):
    text = sep.join([str(value) for value in values]) + end
    remaining = {MAX_OUTPUT_LENGTH} - _printed_length[0]
    _printed_length[0] += len(text)
    _builtin_print(text[: max(0, remaining)], end="")
    if len(text) > remaining:
        raise RuntimeError("the output is longer than {MAX_OUTPUT_LENGTH:,} characters")

def _print_result(value):
    if value is not None:
        print(value)

def _make_host_function(name, parameters):
    def call(*values, **kwargs):
        if len(values) > len(parameters):
            raise TypeError(name + " takes: " + ", ".join(parameters))
        kwargs.update(dict(zip(parameters, values)))
        return _json.loads(_host(name, _json.dumps(kwargs, default=str)))
    return call
"""


@dataclass(frozen=True)
class HostFunction:
    parameters: list[str]
    call: Callable[[str], str]  # Takes JSON arguments and returns a JSON result.


@dataclass(frozen=True)
class RunResult:
    output: str
    error: str = ""


@cache
def _get_pool() -> Any:
    from pydantic_monty import Monty

    return Monty(max_processes=MAX_PROCESSES, checkout_timeout=3 * TIMEOUT_SECONDS).__enter__()


def execute_code(
    code: str, functions: dict[str, HostFunction], time_zone: str = "UTC"
) -> RunResult:
    import pydantic_monty as monty

    with _pool_lock:
        pool = _get_pool()
    resource_limits = {
        "max_memory": MAX_MEMORY_BYTES,
        "max_feed_duration_secs": TIMEOUT_SECONDS,
        "max_suspensions": MAX_CALLS,
    }
    os_policy = {"sleep": "zero", "timezone": time_zone}
    output = monty.CollectString(8 * MAX_OUTPUT_LENGTH)
    host_functions = {"_host": lambda name, arguments: functions[name].call(arguments)}
    definitions = (
        f"{function_name} = _make_host_function({function_name!r}, {function.parameters!r})"
        for function_name, function in functions.items()
    )
    try:
        with pool.checkout(limits=resource_limits, os_policy=os_policy) as session:
            with suppress(OSError):  # Lower the priority so that a busy loop cannot starve chats.
                os.setpriority(os.PRIO_PROCESS, session.worker_pid, 10)
            session.feed_run("\n".join([_PRELUDE_CODE, *definitions]))
            source = _wrap_last_expression(code)
            session.feed_run(source, external_lookup=host_functions, print_callback=output)
    except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
        frames = filter(_is_user_frame, error.traceback())
        lines = (f"line {frame.line}: {frame.source_line or ''}" for frame in frames)
        traceback_lines = [line.replace("_print_result((", "", 1)[:200] for line in lines]
        return RunResult(
            output.output, "\n".join([*traceback_lines[-5:], error.display("type-msg")[:2000]])
        )
    except monty.MontyError:
        message = f"The code was stopped: it went past {TIMEOUT_SECONDS} s or its memory."
        return RunResult(output.output, message)
    except TimeoutError:
        return RunResult("", "The sandbox is busy with other code. Try again.")
    return RunResult(output.output)


def _is_user_frame(frame: Any) -> bool:
    return bool(frame.filename != "<python-input-0>")


def _wrap_last_expression(code: str) -> str:
    """Make `code` print its last expression in the sandbox, as a returned value has no size cap."""
    lines = code.replace("\r\n", "\n").replace("\r", "\n").encode().split(b"\n")
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError, IndexError):
        last_statement = ast.parse(code).body[-1]
        if isinstance(last_statement, ast.Expr) and last_statement.end_lineno:
            for line, column, text in [
                (last_statement.end_lineno - 1, last_statement.end_col_offset, b"\n))"),
                (last_statement.lineno - 1, last_statement.col_offset, b"_print_result(("),
            ]:
                lines[line] = lines[line][:column] + text + lines[line][column:]
    return b"\n".join([*lines, b"None"]).decode()
