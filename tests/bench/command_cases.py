"""A case for every `onnie` command."""

import shutil
import time
from functools import partial

from tests.support.clients import PASSWORD, generate_email
from tests.support.instance import Instance


def build_command_cases(cases):
    site, backup = cases.user_client.site, cases.directory / "onnie.zip"

    def time_command(*arguments, instance=site, **options):
        started_at = time.perf_counter()
        result = instance.run(*arguments, timeout=1800, start_new_session=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return time.perf_counter() - started_at

    def time_backup():
        backup.unlink(missing_ok=True)
        return time_command("backup", backup)

    def time_restore():
        shutil.rmtree(restore_directory := cases.directory / "restored", ignore_errors=True)
        return time_command("restore", backup, instance=Instance(restore_directory))

    def time_adduser(email):
        return time_command(
            "adduser", "--email", email, "--workspace", cases.ids["w"], "--role", "member"
        )

    member_email = cases.user_client.add_member("member").user.email
    return {
        **{f"onnie {name}": partial(time_command, name) for name in ("doctor", "migrate", "model")},
        "onnie adduser": lambda: time_adduser(generate_email()),
        "onnie changepassword": partial(
            time_command, "changepassword", member_email, input=f"{PASSWORD}\n" * 2
        ),
        "onnie dbshell": partial(time_command, "dbshell", input="SELECT 1"),
        "onnie backup": time_backup,
        "onnie restore": time_restore,
        "onnie demo": lambda: time_command(
            "demo", "--email", cases.user_client.add_member("member").user.email
        ),
    }
