"""Times the import of a Notion export, a second import, its export, and Undo, through the API."""

import argparse
import io
import random
import time
from urllib.parse import quote
from uuid import UUID

from PIL import Image

from tests.bench.site import start_bench_instance

CHILD_COUNT, PARAGRAPH_COUNT, PARAGRAPH_WORDS, PAGES_PER_IMAGE = 8, 8, 60, 10


def build_notion_export(page_count):
    """Each page has about 500 words and 3 links. Every tenth has an image of its own."""
    from tests.bench.seeding import generate_words

    rng, paths, entries = random.Random(0), [], {}
    for index in range(page_count):
        directory = f"{paths[(index - 1) // CHILD_COUNT]}/" if index else ""
        paths.append(f"{directory}{generate_words(3)} {UUID(int=rng.getrandbits(128)).hex}")
    for index, path in enumerate(paths):
        blocks = [f"# Page {index}", *map(generate_words, [PARAGRAPH_WORDS] * PARAGRAPH_COUNT)]
        root_path = "../" * path.count("/")
        blocks += (f"[Link]({quote(root_path + target)}.md)" for target in rng.sample(paths, 3))
        if index % PAGES_PER_IMAGE == 0:
            Image.new("RGB", (320, 200), index).save(image := io.BytesIO(), "PNG")
            entries[f"{path}/image.png"] = image.getvalue()
            blocks.append(f"![Image]({quote(root_path + path)}/image.png)")
        entries[f"{path}.md"] = "\n\n".join(blocks)
    return entries


def time_step(name, run_step):
    started_at = time.perf_counter()
    result = run_step()
    print(f"| {name} | {time.perf_counter() - started_at:.1f} |", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.archives", description=__doc__)
    parser.add_argument("--pages", type=int, default=5000)
    page_count = parser.parse_args().pages
    with start_bench_instance() as (user_client, _):
        from tests.workspaces.archives import steps

        data = steps.build_zip(build_notion_export(page_count))
        print(f"| {page_count:,} pages, {len(data) / 2**20:.0f} MB | Seconds |\n| --- | --- |")
        job = time_step("Import", lambda: steps.run_import(user_client, data))
        assert (job["counts"]["pages"], job["notes"]) == (page_count, []), job
        repeated_job = time_step("Import again", lambda: steps.run_import(user_client, data))
        assert repeated_job["counts"]["unchanged"] == job["counts"]["created"], repeated_job
        export = time_step("Export", lambda: steps.run_export(user_client))
        time_step(
            "Download", lambda: steps.download_content(user_client, export).raise_for_status()
        )
        time_step("Undo", lambda: steps.undo_import(user_client, job).raise_for_status())


if __name__ == "__main__":
    main()
