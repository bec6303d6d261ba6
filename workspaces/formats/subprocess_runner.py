"""Runs a parser in a subprocess, with memory and time limits.

A document of a few kilobytes can allocate gigabytes, and a large valid file would hold the
server's GIL for seconds.
"""

import gc
import os
import pkgutil
import resource
import signal
import subprocess
import sys
from typing import Any, get_type_hints

import msgspec

MAX_MEMORY_BYTES = 2 * 2**30
PARSE_ERROR_EXIT_CODE = 3


class FileParseError(Exception):
    """The file cannot be parsed. The message is shown to the user."""


def run_in_subprocess[T](
    function_path: str, data: bytes, *arguments: Any, result_type: type[T], timeout_seconds: int
) -> T:
    """`function_path` is `module:name`, so that only the subprocess imports its libraries."""
    request = msgspec.json.encode(arguments) + b"\n" + data
    command = [sys.executable, "-m", __name__, function_path]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        process_group=0,  # A parser can start processes, which the timeout must end too.
    ) as process:
        try:
            output, _ = process.communicate(request, timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise FileParseError(f"Reading the file took more than {timeout_seconds} s.") from None
    if process.returncode == PARSE_ERROR_EXIT_CODE:
        raise FileParseError(output.decode())
    if process.returncode:
        gigabytes = MAX_MEMORY_BYTES // 2**30
        raise FileParseError(f"The file is damaged, or takes more than {gigabytes} GB to read.")
    return msgspec.msgpack.decode(output, type=result_type)


def _run_child(function_path: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    gc.disable()
    function = pkgutil.resolve_name(function_path)
    stdin, stdout = sys.stdin.buffer, sys.stdout.buffer
    _data, *types, _result = get_type_hints(function).values()
    arguments = map(msgspec.convert, msgspec.json.decode(stdin.readline()), types, strict=False)
    try:
        stdout.write(msgspec.msgpack.encode(function(stdin.read(), *arguments)))
    except FileParseError as error:
        stdout.write(str(error).encode(errors="replace"))
        sys.exit(PARSE_ERROR_EXIT_CODE)


if __name__ == "__main__":
    # Import by module name: `__main__.FileParseError` is not the class that the parsers raise.
    pkgutil.resolve_name("workspaces.formats.subprocess_runner:_run_child")(sys.argv[1])
