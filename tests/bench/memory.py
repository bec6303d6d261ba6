"""Measures the hit rate and latency of memory retrieval, on a real `onnie up`."""

import argparse
import json
import random
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

from tests.bench.sentences import (
    LOCATION_PHRASES,
    OBJECT_PHRASES,
    REASON_PHRASES,
    SUBJECTS,
    TIME_PHRASES,
    VERBS,
)
from tests.bench.site import (
    add_data_directory_option,
    print_row,
    seed_once,
    start_bench_instance,
    time_request,
    time_tool_call,
)

ROUND_COUNT = 100
rng = random.Random(5)


def measure_hit_rate(user_client, path):
    """`path` has one JSON case per line, with `set`, `memories` and `questions`."""
    hit_flags_by_set = defaultdict(list)
    for case in map(json.loads, path.read_text().splitlines()):
        owner = user_client.create_with_workspace(user_client.site)
        ids = [owner.create("memories", content=text).id for text in case["memories"]]
        for query in case["questions"]:
            results = owner.list("memories", "id", q=query["question"], limit=10)
            hit_flags_by_set[case["set"]].append(
                any(ids[index] in results for index in query["relevant"])
            )
    for name, results in hit_flags_by_set.items():
        hit_rate = 100 * sum(results) / len(results)
        print(f"hit@10 on {name}: {hit_rate:.1f}% of {len(results)} questions")


def seed_memories(user_client, memory_count):
    """Create `memory_count` memories of three pre-embedded clauses; embedding all is too slow."""
    import numpy as np

    from memory.embeddings.embedders import build_embedding
    from memory.embeddings.service import embed_texts, get_embedding_fields
    from memory.models import Kind, Memory
    from memory.text.terms import extract_terms
    from workspaces.db.transactions import open_user_transaction

    parts = [
        product(SUBJECTS, VERBS, OBJECT_PHRASES),
        product(TIME_PHRASES, LOCATION_PHRASES, REASON_PHRASES),
        product(["See"], OBJECT_PHRASES, LOCATION_PHRASES),
    ]
    clauses = [
        [(text, embed_texts([text])[0].tokens) for text in map(" ".join, combinations)]
        for combinations in parts
    ]

    def build_memory(item_index):
        texts, tokens = zip(*map(rng.choice, clauses), strict=True)
        content, tokens = f"{' '.join(texts)} (DOC-{item_index}).", np.concatenate(tokens)
        fields = get_embedding_fields(build_embedding(tokens.mean(axis=0), tokens))
        kind = rng.choices(Kind.values, [1, 6, 1, 2])[0]
        scope_fields = {
            "workspace_id": user_client.workspace_id,
            "scope": "workspace",
            "kind": kind,
        }
        return Memory(content=content, terms=extract_terms(content), **scope_fields, **fields)

    for start_index in range(0, memory_count, 500):
        with open_user_transaction(user_client.user.id):
            Memory.objects.bulk_create(
                map(build_memory, range(start_index, min(memory_count, start_index + 500)))
            )


def generate_question():
    verb, object_phrase = rng.choice(VERBS), rng.choice(OBJECT_PHRASES)
    return f"Who {verb} the {object_phrase} {rng.choice(TIME_PHRASES)}, and why?"


def time_first_request(user_client, model, chat):
    """Return the seconds from sending a message until the model receives the request."""
    arrival_times, handler = [], model.default_handler
    model.default_handler = lambda request: (
        arrival_times.append(time.perf_counter()) or handler(request)
    )
    started_at = time.perf_counter()
    execution_id = chat.send(generate_question())
    time.sleep(0.08)  # Polling the execution would slow it down.
    chat.wait_for_execution(execution_id)
    model.default_handler = handler
    return arrival_times[0] - started_at


def measure_latency(user_client, model, memory_count):
    def seed_workspace():
        seed_memories(user_client, memory_count)
        memory = user_client.create("memories", content="Staff get twenty-five days of paid leave.")
        return user_client.member, memory.id

    member, target_id = seed_once(user_client.site, f"memories-{memory_count}", seed_workspace)
    user_client = type(user_client)(user_client.site, member)
    rng.seed()  # A repeated run must not repeat the questions that an earlier one stored.
    small_workspace_owner, empty_workspace_owner = (
        user_client.create_with_workspace(user_client.site) for _ in range(2)
    )
    small_workspace_ids = {
        small_workspace_owner.create("memories", content=f"{subject} likes tea.").id
        for subject in (SUBJECTS + OBJECT_PHRASES)[:20]
    }

    def time_search(text):
        return time_request(
            lambda: user_client.api.get(f"{user_client.workspace_path}/memories/?limit=10&q={text}")
        )[0]

    print(
        "Paraphrase found:", target_id in user_client.list("memories", "id", q="vacation", limit=10)
    )
    document_codes = [f"DOC-{rng.randrange(memory_count)}" for _ in range(20)]
    top_results = [
        user_client.list("memories", "content", q=code, limit=1)[0] for code in document_codes
    ]
    print(
        "Codes found first:",
        sum(
            f"({memory_code})" in text
            for memory_code, text in zip(document_codes, top_results, strict=True)
        ),
    )
    print(
        "Found of the 20 beside it:",
        len(
            small_workspace_ids
            & set(small_workspace_owner.list("memories", "id", q=generate_question()))
        ),
    )
    print(f"\n| {memory_count:,} memories, ms | p50 | p95 |\n| --- | --- | --- |")
    chats = {owner: owner.create_chat() for owner in (user_client, empty_workspace_owner)}
    for name, time_case in {
        "GET memories/?q=": lambda: time_search(generate_question()),
        "recall": lambda: time_tool_call(
            user_client, model, "recall", {"query": generate_question()}
        ),
        "POST memories/": lambda: time_request(
            lambda: user_client.post(
                f"{user_client.workspace_path}/memories/", content=generate_question()
            )
        )[0],
        "The Memory page": lambda: time_request(
            lambda: user_client.web_client.get(f"/w/{user_client.workspace_id}/memory/")
        )[0],
        "First turn": lambda: time_first_request(user_client, model, user_client.create_chat()),
        "First turn, no memories": lambda: time_first_request(
            empty_workspace_owner, model, empty_workspace_owner.create_chat()
        ),
        "Later turn": lambda: time_first_request(user_client, model, chats[user_client]),
        "Later turn, no memories": lambda: time_first_request(
            empty_workspace_owner, model, chats[empty_workspace_owner]
        ),
    }.items():
        time_case()
        print_row(
            name, [time_case() for _ in range(ROUND_COUNT if "?q" in name else ROUND_COUNT // 2)]
        )


def main():
    parser = argparse.ArgumentParser("python -m tests.bench.memory", description=__doc__)
    parser.add_argument("--cases", type=Path, help="retrieval cases, as JSON lines")
    parser.add_argument("--memories", type=int, default=100_000, help="0 leaves timing out")
    add_data_directory_option(parser)
    args = parser.parse_args()
    with start_bench_instance(args.data_dir) as (user_client, model):
        if args.cases:
            measure_hit_rate(user_client, args.cases)
        if args.memories:
            measure_latency(user_client, model, args.memories)


if __name__ == "__main__":
    main()
