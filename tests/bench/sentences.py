"""Generates synthetic memories."""

import random

SUBJECTS = [
    "The support desk",
    "Finance",
    "Our courier",
    "The Lisbon shop",
    "Legal",
    "The night shift",
]
SUBJECTS += [
    "Every trainee",
    "The board",
    "Marketing",
    "A wholesale buyer",
    "The roastery",
    "Payroll",
]
VERBS = [
    "approves",
    "archives",
    "inspects",
    "reorders",
    "translates",
    "cancels",
    "insures",
    "counts",
]
OBJECT_PHRASES = [
    "refund requests",
    "espresso grinders",
    "customs forms",
    "paper cups",
    "holiday rotas",
]
OBJECT_PHRASES += [
    "press releases",
    "green beans",
    "laptops",
    "lease contracts",
    "gift cards",
    "invoices",
]
TIME_PHRASES = [
    "on Mondays",
    "before each audit",
    "twice a year",
    "within three days",
    "after the harvest",
]
LOCATION_PHRASES = [
    "in the cellar",
    "by e-mail",
    "at the harbour",
    "with a witness",
    "in the blue folder",
]
REASON_PHRASES = [
    "to save money",
    "because the law says so",
    "unless it rains",
    "to keep customers happy",
]


def generate_memories(memory_count):
    rng = random.Random(5)
    for item_index in range(memory_count):
        text = " ".join(
            map(
                rng.choice,
                (SUBJECTS, VERBS, OBJECT_PHRASES, TIME_PHRASES, LOCATION_PHRASES, REASON_PHRASES),
            )
        )
        [kind] = rng.choices(["correction", "fact", "preference", "pattern"], [1, 6, 1, 2])
        yield {"content": f"{text} (DOC-{item_index}).", "kind": kind, "scope": "workspace"}
