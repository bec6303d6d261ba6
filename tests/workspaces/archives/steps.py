"""Builds ZIP archives, and runs imports and exports through the API."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from PIL import Image

from tests.support.clients import Resource
from tests.support.instance import wait_for


def build_zip(entries):
    """`entries` maps a name or a `ZipInfo` to text or bytes."""
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as zip_file:
        for name, content in entries.items():
            zip_file.writestr(name, content)
    return buffer.getvalue()


def read_zip(data):
    with ZipFile(BytesIO(data)) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def build_png(color="red"):
    Image.new("RGB", (8, 8), color).save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()


def wait_for_job(user_client, job):
    def get_finished_job():
        current_job = user_client.read(job)
        return current_job["status"] != "running" and current_job

    return wait_for(get_finished_job, lambda: user_client.site.output[-3000:])


def start_import(user_client, entries, file_name="Wiki.zip", **fields):
    data = entries if isinstance(entries, bytes) else build_zip(entries)
    response = user_client.upload_file("imports", data, file_name, **fields)
    assert response.status_code == 201, response.text
    return Resource(response.json(), "imports")


def run_import(user_client, entries, file_name="Wiki.zip", **fields):
    job = wait_for_job(user_client, start_import(user_client, entries, file_name, **fields))
    assert job["status"] == "completed", (job, user_client.site.output[-3000:])
    return job


def undo_import(user_client, job):
    return user_client.post(f"{user_client.workspace_path}/{job.path}undo/")


def run_export(user_client, **fields):
    job = wait_for_job(user_client, user_client.create("exports", **fields))
    assert job["status"] == "completed", (job, user_client.site.output[-3000:])
    return job


def download_content(user_client, resource):
    return user_client.api.get(f"{user_client.workspace_path}/{resource.path}content/")
