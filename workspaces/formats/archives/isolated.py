"""The entry points, which parse in a subprocess. Contents are passed in files, not in memory."""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from workspaces.formats.archives.types import ImportPlan, SpoolRange
from workspaces.formats.documents import TIMEOUT_SECONDS, Document
from workspaces.formats.subprocess_runner import FileParseError, run_in_subprocess

CHECK_TIMEOUT_SECONDS = 30
PLAN_TIMEOUT_SECONDS = 1800
# A subprocess starts no further document after this long, or after this much output.
DOCUMENT_BATCH_SECONDS, DOCUMENT_BATCH_BYTES = 5, 30 * 2**20
DOCUMENT_BATCH_SIZE = 500
NICENESS = 5

DocumentResult = Document | str  # A string is the cause for which the file cannot be read.


def check_archive(path: str) -> None:
    """Raise FileParseError if the central directory is invalid or shows an exceeded limit."""
    function_path = f"{__name__}:_check_archive"
    run_in_subprocess(
        function_path, b"", path, result_type=type(None), timeout_seconds=CHECK_TIMEOUT_SECONDS
    )


def read_archive(path: Path, spool_path: Path) -> ImportPlan:
    """Write the contents of the returned plan's items to `spool_path`."""
    function_path, paths = f"{__name__}:_read_archive", (str(path), str(spool_path))
    return run_in_subprocess(
        function_path, b"", *paths, result_type=ImportPlan, timeout_seconds=PLAN_TIMEOUT_SECONDS
    )


def read_documents(
    spool_path: Path, files: list[tuple[str, SpoolRange]]
) -> Iterator[list[DocumentResult]]:
    """Parse `files`, given by name and content, many in each subprocess. Yield batches in order."""
    position, batch_size = 0, DOCUMENT_BATCH_SIZE
    while batch := files[position : position + batch_size]:
        try:
            results = run_in_subprocess(
                f"{__name__}:_read_documents",
                b"",
                *(str(spool_path), batch),
                result_type=list[DocumentResult],
                timeout_seconds=TIMEOUT_SECONDS + DOCUMENT_BATCH_SECONDS,
            )
            batch_size = min(2 * batch_size, DOCUMENT_BATCH_SIZE)
        except FileParseError as error:
            if len(batch) > 1:  # Find the file that ended the subprocess.
                batch_size = max(1, len(batch) // 8)
                continue
            results = [str(error)]
        position += len(results)
        yield results


def _check_archive(_data: bytes, path: str) -> None:
    from workspaces.formats.archives.entries import Archive

    with ExitStack() as exit_stack:
        if "[Content_Types].xml" in Archive(Path(path), exit_stack).entries:
            raise FileParseError("This is an Office document. Upload it under Files.")


def _read_archive(_data: bytes, path: str, spool_path: str) -> ImportPlan:
    from workspaces.formats.archives.detection import select_reader
    from workspaces.formats.archives.entries import Archive

    _prepare_long_run()
    with ExitStack() as exit_stack, Path(spool_path).open("wb") as spool:
        archive = Archive(Path(path), exit_stack)
        archive.unpack_parts()
        return select_reader(archive).build_plan(spool)


def _read_documents(
    _data: bytes, spool_path: str, files: list[tuple[str, SpoolRange]]
) -> list[DocumentResult]:
    from workspaces.formats.documents.readers import parse_document

    _prepare_long_run()
    results: list[DocumentResult] = []
    deadline, output_bytes = time.monotonic() + DOCUMENT_BATCH_SECONDS, 0
    with Path(spool_path).open("rb") as spool:
        for name, content in files:
            try:
                results.append(document := parse_document(content.read_bytes(spool), name))
                output_bytes += len(document.text) + len(document.preview)
            except FileParseError as error:
                results.append(str(error))
            if time.monotonic() > deadline or output_bytes > DOCUMENT_BATCH_BYTES:
                break
    return results


def _prepare_long_run() -> None:
    gc.enable()  # Parse trees have reference cycles.
    os.nice(NICENESS)
