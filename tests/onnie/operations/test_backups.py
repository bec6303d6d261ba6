import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

from tests.engine.integrations.documents import attach_file
from tests.onnie.setup.steps import run_model_command
from tests.onnie.supervisor.probes import get_startup_error, run_query
from tests.support.clients import ApiClient
from tests.support.cluster import copy_migrated_cluster
from tests.support.instance import Instance

TABLE_NAMES_SQL = """
    SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
    AND relname ~ '^(engine|workspaces)_'
"""


def read_rows(instance):
    url, select_rows = (
        instance.data_directory.owner_url,
        "SELECT to_jsonb(each)::text FROM {} each",
    )
    return {
        (name, row)
        for (name,) in run_query(url, TABLE_NAMES_SQL)
        for (row,) in run_query(url, select_rows.format(name))
    }


def get_command_error(instance, *arguments):
    result = instance.run(*arguments)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    return result.stderr


def test_a_backup_under_load_restores_all_data_and_preserves_privacy(tmp_path, model):
    backup, stop_event = tmp_path / "backup.zip", threading.Event()
    data_directory = copy_migrated_cluster(tmp_path / "first")
    with Instance(data_directory) as source_instance, ThreadPoolExecutor() as pool:
        run_model_command(
            source_instance, "add", "--url", model.url, "--key", "sk-kites", "--model", "scripted"
        )
        admin, member = (
            ApiClient.create_via_cli(source_instance),
            ApiClient.create_via_cli(source_instance, "--role=member"),
        )
        chat = member.create_chat()
        file_id = attach_file(chat, "Plan.txt", b"Axolotls").json()["id"]
        chat.run_turn("A private word")
        member.create("memories", content="Staff get 25 days of paid leave.", scope="user")
        admin.upload_file("tables/import", b"Name,Amount\nTea,3\n")
        assert member.list("search", "type", q="private") == ["chat"]  # It waits for the index.
        member.wait_for_indexing()
        original_rows = read_rows(source_instance)

        def generate_writes():
            while not stop_event.wait(0.05):
                attach_file(other_chat := admin.create_chat(), "Note.txt", b"Busy")
                other_chat.run_turn("More")

        writer_future = pool.submit(generate_writes)
        backup_result = source_instance.run("backup", backup)
        stop_event.set()
        writer_future.result()
        assert (backup_result.returncode, backup.stat().st_mode & 0o077) == (0, 0), (
            backup_result.stderr
        )
        assert "Stop it first" in get_command_error(
            source_instance, "restore", backup, "--overwrite"
        )

    restored_instance = Instance(tmp_path / "second")
    assert (result := restored_instance.run("restore", backup)).returncode == 0, result.stderr
    corrupt_bytes = bytearray(backup.read_bytes())
    corrupt_bytes[-2000] ^= 1
    corrupt_bytes[len(corrupt_bytes) // 2] ^= 1
    (tmp_path / "damaged.zip").write_bytes(corrupt_bytes)
    assert "damaged" in get_command_error(
        restored_instance, "restore", tmp_path / "damaged.zip", "--overwrite"
    )
    (tmp_path / "damaged.zip").write_bytes(corrupt_file_name(backup.read_bytes()))
    assert "damaged" in get_command_error(
        restored_instance, "restore", tmp_path / "damaged.zip", "--overwrite"
    )
    assert "--overwrite" in get_command_error(restored_instance, "restore", backup)
    assert (result := restored_instance.run("restore", backup, "--overwrite")).returncode == 0, (
        result.stderr
    )

    with restored_instance:
        assert original_rows <= read_rows(restored_instance)
        admin, chat.owner = (
            ApiClient(restored_instance, client.token) for client in (admin, member)
        )
        assert (
            chat.owner.api.get(f"chats/{chat.id}/files/{file_id}/content/").content == b"Axolotls"
        )
        for (blob,) in run_query(
            restored_instance.data_directory.owner_url, "SELECT blob FROM engine_chat_files"
        ):
            assert (restored_instance.data_directory.path / "files" / blob).exists()
        assert chat.run_turn("Still there?")["status"] == "completed"
        assert model.headers[-1]["authorization"] == "Bearer sk-kites"
        assert (
            len(chat.owner.list("memories", q="vacation"))
            == len(admin.list("search", q="tea"))
            == 1
        )
        assert admin.api.get(f"chats/{chat.id}/").status_code == 404
        assert run_query(
            restored_instance.data_directory.database_url, "SELECT count(*) FROM engine_messages"
        ) == [(0,)]

        # An upgrade: the database lacks a migration that this Onnie has.
        assert restored_instance.run("migrate", "socialaccount", "zero").returncode == 0
        assert "before the upgrade" in restored_instance.run("migrate").stderr
        [upgrade_backup] = (restored_instance.data_directory.path / "backups").iterdir()
        assert (
            '"socialaccount"' not in zipfile.ZipFile(upgrade_backup).read("manifest.json").decode()
        )

        insert_migration = (
            "INSERT INTO django_migrations (app, name, applied) VALUES ('engine', '9999', now())"
        )
        run_query(restored_instance.data_directory.owner_url, insert_migration)
    assert "from a newer Onnie" in get_startup_error(restored_instance)


def test_doctor_reports_passing_checks_and_fixes_for_failing_ones(site, model):
    healthy_result = site.run("doctor")
    assert (healthy_result.returncode, "ok  Worker" in healthy_result.stdout) == (0, True), (
        healthy_result.stdout
    )

    unhealthy_result = Instance(site.data_directory.path, {"EMAIL_URL": "smtp://127.0.0.1:1"}).run(
        "doctor"
    )
    assert "To be fixed: Models, E-mail." in unhealthy_result.stderr
    assert all(
        expected_hint in unhealthy_result.stdout
        for expected_hint in ("onnie model add", "EMAIL_URL", "ONNIE_IMAGE_MODEL")
    )


def corrupt_file_name(archive):
    """Rename a file in both its ZIP header and the central directory, so checksums stay valid."""
    name = next(
        entry_name
        for entry_name in zipfile.ZipFile(io.BytesIO(archive)).namelist()
        if "files/" in entry_name
    ).encode()
    original_rows, manifest = archive.split(b'"members"')
    members, manifest_suffix = manifest.split(b"]", 1)
    corrupt_name = name.replace(b"files", b"filez")
    return (
        original_rows.replace(name, corrupt_name)
        + b'"members"'
        + members
        + b"]"
        + manifest_suffix.replace(name, corrupt_name)
    )
