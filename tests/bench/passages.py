"""Measures the quality and speed of passage search through the REST API, on a real `onnie up`."""

import argparse
import json
import lzma
import random
import re
import time
import unicodedata
from functools import partial
from pathlib import Path
from statistics import mean

import psutil

from tests.bench.site import print_row, start_bench_instance, time_request, time_tool_call
from tests.engine.integrations.documents import build_pdf

CONTEXT_CHARACTERS, GRAM_LENGTH = 5000, 12


def wait_for_indexing(user_client):
    while user_client.get(f"{user_client.workspace_path}/indexing/")["pending"]:
        time.sleep(0.5)


def convert_to_pdf(pages):
    ascii_pages = (
        unicodedata.normalize("NFKD", page.replace("’", "'")).encode("ascii", "ignore").decode()
        for page in pages
    )
    return build_pdf(*([*filter(None, map(str.strip, page.splitlines()))] for page in ascii_pages))


def load_cases(directory):
    cases = [json.loads(line) for line in (directory / "cases.jsonl").read_text().splitlines()]
    return [*cases, {"id": "filings", **json.load(lzma.open(directory / "filings.json.xz"))}]


def upload_documents(user_client, documents):
    for document in documents:
        data, extension = (
            (convert_to_pdf(document["pages"]), "pdf")
            if "pages" in document
            else (document["text"].encode(), "md")
        )
        user_client.upload_file(
            "files", data, f"{document['title']}.{extension}"
        ).raise_for_status()


def score_hits(question, hits):
    """Return whether an evidence page is in the first ten hits, or the recall of the evidence."""
    if "pages" in question:
        return any([Path(hit["name"]).stem, hit["page"]] in question["pages"] for hit in hits[:10])
    context = "\n\n".join(hit["text"] for hit in hits)[:CONTEXT_CHARACTERS]
    context, *evidence = (
        re.sub(r"[\W_]", "", text.casefold()) for text in [context, *question["evidence"]]
    )
    return mean(
        text[index : index + GRAM_LENGTH] in context
        for text in evidence
        for index in range(max(1, len(text) - GRAM_LENGTH + 1))
    )


def print_scores(user_client, case):
    scores = [
        score_hits(question, user_client.list("passages", q=question["question"], limit=20))
        for question in case["questions"]
    ]
    print(f"{case['id']}: {100 * mean(scores):.1f} on {len(scores)} questions", flush=True)


def measure_pdf_indexing(user_client, filings):
    pages = max((document["pages"] for document in filings["documents"]), key=len)[:199]
    data, started_at = (
        convert_to_pdf([*pages, "The last page mentions an okapi."]),
        time.monotonic(),
    )
    user_client.upload_file("files", data, "Report.pdf").raise_for_status()
    upload_seconds = time.monotonic() - started_at
    while 200 not in user_client.list("passages", "page", q="okapi"):
        time.sleep(0.05)
    word_seconds = time.monotonic() - started_at
    wait_for_indexing(user_client)
    print(
        f"A PDF of 200 pages and {sum(map(len, pages)):,} characters: uploaded in "
        f"{upload_seconds:.1f} s, searchable by words after {word_seconds:.1f} s, "
        f"and by meaning after {time.monotonic() - started_at:.1f} s"
    )


def multiply_passages(source_user, target_user, passage_count):
    """Copy indexed files in SQL, since embedding a million passages takes hours."""
    from tests.support.database import get_owner_connection

    script = Path(__file__).with_name("multiply_passages.sql").read_text()
    workspace_ids = {"source": source_user.workspace_id, "target": target_user.workspace_id}
    get_owner_connection().execute(script.format(passage_count=passage_count, **workspace_ids))
    get_owner_connection().execute("VACUUM ANALYZE")


def measure_latency(user_client, model, cases):
    """A fifth of the questions are the long ones about filings."""
    questions = [item["question"] for item in cases[-1]["questions"] + cases[0]["questions"][:120]]
    random.Random(5).shuffle(questions)
    [(passage_count,)] = user_client.run_sql(
        "SELECT sum(passage_count) FROM engine_passage_terms WHERE term = ''"
    )
    web_process = psutil.Process(user_client.site.get_pid("web"))
    initial_bytes = web_process.memory_info().rss
    print(f"| {passage_count:,} passages | p50 ms | p95 ms |\n| --- | --- | --- |")
    for path, texts in [
        ("passages/", questions),
        ("search/", [" ".join(question.split()[-2:]) for question in questions]),
    ]:
        url = f"{user_client.workspace_path}/{path}"
        print_row(
            path,
            [time_request(partial(user_client.api.get, url, params={"q": q}))[0] for q in texts],
        )
    print_row(
        "explore_search",
        [
            time_tool_call(user_client, model, "explore_search", {"query": q})
            for q in questions[:40]
        ],
    )
    print(f"The web process grew by {(web_process.memory_info().rss - initial_bytes) >> 20} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="It has cases.jsonl and filings.json.xz.")
    parser.add_argument("--passages", type=int, nargs="*", default=[100_000], help="Sizes to time.")
    arguments = parser.parse_args()
    cases = load_cases(arguments.directory)
    with start_bench_instance() as (user_client, model):
        measure_pdf_indexing(user_client, cases[-1])
        for case in cases:
            user_client = user_client.create_with_workspace(user_client.site)
            upload_documents(user_client, case["documents"])
            wait_for_indexing(user_client)
            print_scores(user_client, case)
        large_user = user_client.create_with_workspace(user_client.site)
        for passage_count in arguments.passages:
            multiply_passages(user_client, large_user, passage_count)
            measure_latency(large_user, model, cases)


if __name__ == "__main__":
    main()
