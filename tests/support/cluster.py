"""A migrated, empty Postgres cluster to copy, since migrating takes most of a first start."""

import hashlib
import shutil

from filelock import FileLock

from tests.support.instance import REPO_ROOT, Instance

CACHE_DIRECTORY = REPO_ROOT / ".cluster_cache"
# The files that determine the cluster's content.
INPUT_PATTERNS = (
    "*/migrations/*.py",
    "deploy/roles.sql",
    "docker-compose.yml",
    "requirements.txt",
    "onnie/settings.py",
    "onnie/management/commands/migrate.py",
    "onnie/supervisor/postgres.py",
    "onnie/supervisor/programs.py",
    "tests/support/deployment.py",
    "workspaces/db/*.py",
)


def migrate_embedded_cluster(data_directory):
    result = Instance(data_directory).run("model")  # Starts the services, migrates and stops.
    assert result.returncode == 0, result.stderr


def ensure_template(migrate_cluster):
    """Return the directory that `migrate_cluster(directory)` has filled. Rebuild a stale one."""
    paths = sorted(path for pattern in INPUT_PATTERNS for path in REPO_ROOT.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
    template = CACHE_DIRECTORY / migrate_cluster.__name__
    digest_path = template / "digest"
    with FileLock(template.with_suffix(".lock")):
        if not digest_path.exists() or digest_path.read_text() != digest:
            shutil.rmtree(template, ignore_errors=True)
            migrate_cluster(template)
            digest_path.write_text(digest)
    return template


def copy_migrated_cluster(data_directory):
    """Copy the embedded Postgres's cluster into `data_directory`, and return that path."""
    template = ensure_template(migrate_embedded_cluster)
    data_directory.mkdir(mode=0o700, exist_ok=True)
    shutil.copytree(template / "postgres", data_directory / "postgres")
    # Tests kill processes, never the operating system, so its page cache loses no write.
    (data_directory / "postgres/postgresql.auto.conf").write_text("fsync = off\n")
    return data_directory
