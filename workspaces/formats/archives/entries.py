"""Lists and reads the entries of a ZIP archive. Nothing is extracted under an entry's name."""

import re
import shutil
import stat
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile, ZipInfo

from workspaces.formats.archives.types import (
    LIMITS_MESSAGE,
    MAX_COMPRESSION_RATIO,
    MAX_DIRECTORY_DEPTH,
    MAX_ENTRY_COUNT,
    MAX_UNPACKED_BYTES,
    RATIO_EXEMPT_BYTES,
    format_note,
)
from workspaces.formats.documents import MAX_BYTES, TOO_LARGE_MESSAGE
from workspaces.formats.subprocess_runner import FileParseError

ENCRYPTED_FLAG, UTF8_FLAG = 0x1, 0x800
_METADATA_PATTERN = re.compile(r"(^|/)(__MACOSX/|(\.DS_Store|Thumbs\.db|desktop\.ini|\._[^/]*)$)")
_PART_PATTERN = re.compile(r"-Part-\d+\.zip$", re.IGNORECASE)
# Each part of a Notion export may enclose its entries in a directory of its own name.
_EXPORT_DIRECTORY_PATTERN = re.compile(r"Export(Block)?-[0-9a-f-]{36}")


@dataclass(frozen=True)
class Entry:
    zip_file: ZipFile
    info: ZipInfo

    def read_bytes(self) -> bytes:
        if self.info.file_size > MAX_BYTES:
            raise FileParseError(TOO_LARGE_MESSAGE)
        with self.open_stream() as stream:
            return stream.read(self.info.file_size + 1)

    @contextmanager
    def open_stream(self) -> Iterator[IO[bytes]]:
        if self.info.flag_bits & ENCRYPTED_FLAG:
            raise FileParseError("It is encrypted.")
        try:
            with self.zip_file.open(self.info) as stream:
                yield stream
        except NotImplementedError as error:
            raise FileParseError("Its compression method is not supported.") from error
        except Exception as error:  # Each decompressor has its own exceptions.
            raise FileParseError("It is damaged.") from error


class Archive:
    """`entries` is keyed by normalised path, and includes the entries of nested parts."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self.entries: dict[str, Entry] = {}
        self.notes: list[str] = []
        self.skipped_count = 0
        self._exit_stack, self._directory = exit_stack, path.parent
        self._packed_bytes, self._unpacked_bytes, self._entry_count = path.stat().st_size, 0, 0
        self._add_entries(self._open_zip_file(path), prefix="")

    def add_note(self, path: str, text: str) -> None:
        self.notes.append(format_note(path, text))

    def skip_entry(self, path: str, cause: str) -> None:
        self.skipped_count += 1
        self.add_note(path, f"Left out. {cause}")

    def unpack_parts(self) -> None:
        """Replace Notion's parts, or ZIP files that are the only entries, by their entries."""
        paths = [path for path in self.entries if path.lower().endswith(".zip")]
        if len(paths) < len(self.entries):
            paths = list(filter(_PART_PATTERN.search, paths))
        for path in sorted(paths):
            entry = self.entries.pop(path)
            self._unpacked_bytes -= entry.info.file_size
            file = self._exit_stack.enter_context(TemporaryFile(dir=self._directory))  # noqa: SIM115
            try:
                with entry.open_stream() as stream:
                    shutil.copyfileobj(stream, file)
                zip_file = self._open_zip_file(file)
            except FileParseError as error:
                self.skip_entry(path, str(error))
                continue
            is_part = _PART_PATTERN.search(path) or len(paths) == 1
            self._add_entries(zip_file, path[: path.rfind("/") + 1] if is_part else f"{path[:-4]}/")

    def _open_zip_file(self, file: Path | IO[bytes]) -> ZipFile:
        try:
            return self._exit_stack.enter_context(ZipFile(file))
        except Exception as error:  # Not only BadZipFile: also Unicode and struct errors.
            raise FileParseError("This file is damaged, or is not a ZIP archive.") from error

    def _add_entries(self, zip_file: ZipFile, prefix: str) -> None:
        infos = [info for info in zip_file.infolist() if not info.filename.endswith(("/", "\\"))]
        self._check_limits(infos)
        for info in infos:
            name = _decode_name(info)
            parts = [part for part in f"{prefix}{name}".split("/") if part not in ("", ".")]
            directories = filterfalse(_EXPORT_DIRECTORY_PATTERN.search, parts[:-1])
            path = "/".join([*directories, *parts[-1:]])
            if _METADATA_PATTERN.search(path):
                continue
            if ".." in parts or re.match(r"/|[A-Za-z]:/", name) or not parts:
                self.skip_entry(name, "Its path leaves the archive.")
            elif stat.S_ISLNK(info.external_attr >> 16):
                self.skip_entry(path, "It is a symbolic link.")
            elif len(parts) > MAX_DIRECTORY_DEPTH + 1:
                self.skip_entry(path, f"Directories nest at most {MAX_DIRECTORY_DEPTH} levels.")
            elif path not in self.entries:
                self.entries[path] = Entry(zip_file, info)
            elif self.entries[path].info.CRC != info.CRC:
                self.skip_entry(path, "An earlier entry has the same path.")

    def _check_limits(self, infos: list[ZipInfo]) -> None:
        """The declared sizes are binding, because `zipfile` reads no more than those."""
        self._entry_count += len(infos)
        self._unpacked_bytes += sum(info.file_size for info in infos)
        megabytes = self._unpacked_bytes // 2**20
        if self._entry_count > MAX_ENTRY_COUNT:
            raise FileParseError(f"{LIMITS_MESSAGE} This one has {self._entry_count:,} files.")
        if self._unpacked_bytes > MAX_UNPACKED_BYTES:
            raise FileParseError(f"{LIMITS_MESSAGE} This one unpacks to {megabytes:,} MB.")
        max_bytes = max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * self._packed_bytes)
        if self._unpacked_bytes > max_bytes:
            raise FileParseError(
                f"A ZIP archive can unpack to at most {MAX_COMPRESSION_RATIO} times its size, "
                f"or {RATIO_EXEMPT_BYTES // 2**20} MB. This one unpacks to {megabytes:,} MB."
            )


def _decode_name(info: ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & UTF8_FLAG:  # macOS and Info-ZIP write UTF-8 without the flag.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name).replace("\\", "/")
