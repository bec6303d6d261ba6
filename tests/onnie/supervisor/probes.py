import environ
import psycopg

from onnie.supervisor.address import Address

CHILD_NAMES = ("web", "worker", "beat", "postgres", "valkey")


def connect(url):
    config = environ.Env.db_url_config(url)
    return psycopg.connect(
        host=config["HOST"],
        port=config["PORT"],
        user=config["USER"],
        dbname=config["NAME"],
        autocommit=True,
    )


def run_query(url, sql):
    with connect(url) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def is_healthy(instance):
    return Address(instance.host, instance.port).is_responding("/healthz", timeout=10)


def get_startup_error(instance):
    """Start `instance`, assert that it fails, and return the last line of its output."""
    assert instance.spawn_process().process.wait(120) != 0
    assert "Traceback" not in instance.output
    return instance.output.splitlines()[-1]
