import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError


def get_file_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_concurrent_starts_share_one_private_secret_key(tmp_path):
    data_directory = DataDirectory(tmp_path / "new")
    with ThreadPoolExecutor(16) as pool:
        (key,) = set(pool.map(lambda _: data_directory.get_secret_key(), range(16)))
    assert len(key) >= 50
    assert key != DataDirectory(tmp_path / "other").get_secret_key()
    assert get_file_mode(data_directory.path) == 0o700
    assert [get_file_mode(file) for file in data_directory.path.iterdir()] == [0o600]


def test_permissions_of_a_non_empty_directory_are_preserved(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    DataDirectory(tmp_path).get_secret_key()
    assert get_file_mode(tmp_path) == 0o755


@pytest.mark.parametrize(("uid", "expected_path"), [(0, "/var/lib/onnie"), (1000, "/xdg/onnie")])
def test_the_default_path_is_resolved(monkeypatch, uid, expected_path):
    monkeypatch.delenv("ONNIE_DATA_DIR", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", "/xdg")
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    assert DataDirectory.from_environment().path == Path(expected_path).resolve()


def test_a_file_cannot_be_the_data_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StackError, match="Set ONNIE_DATA_DIR"):
        DataDirectory(tmp_path / "file").get_secret_key()
