"""The sample workspace's content. The roastery and its customers are fictional."""

WORKSPACE = "Harbour Roasters"
CONTEXT = """\
We are a small coffee roastery. We sell wholesale to cafés and offices, and to homes by post.

- Amounts are in euros, without VAT. Weights are in kilograms of roasted coffee.
- We roast on Mondays and Thursdays, and ship the day after.
- Write plainly and warmly. Never promise a delivery date that is not in the Orders table.
"""

PROJECTS = {
    "Wholesale": "Grow wholesale to 40 active accounts by the summer.\n\n"
    "An account is **active** if it has ordered in the last 60 days. "
    "A discount above 10% needs an admin's approval.",
    "Spring Blend Launch": "A seasonal blend, on sale for twelve weeks.\n\n"
    "The budget is €6,000. Subscribers hear of it one week before everyone else.",
    "Roastery Operations": "Keep the roaster running and the green coffee in stock.\n\n"
    "Reorder a lot when it falls below its reorder level: shipping takes six weeks.",
}

# Project, title and text. {Name} becomes a reference to that table or earlier page.
PAGES = [
    (
        "Wholesale",
        "Wholesale pricing",
        """\
Prices are for one kilogram, and include delivery from 10 kg.

| Monthly volume | House Espresso | Single origins | Payment |
| --- | ---: | ---: | --- |
| Under 20 kg | €24.00 | €31.00 | On order |
| 20 to 60 kg | €22.00 | €29.00 | 14 days |
| Over 60 kg | €20.50 | €27.50 | 30 days |

## Equipment

An account that takes over 60 kg a month can borrow a grinder. Note the loan in {Accounts}.
""",
    ),
    (
        "Wholesale",
        "Onboarding a new café",
        """\
1. Taste three coffees with the owner, on their machine.
2. Agree a volume band from {Wholesale pricing}, and add them to {Accounts}.
3. Train the baristas in the first week. Allow two hours.
4. Call after 30 days, and look at their {Orders} first.

> Most cafés that leave do so in the first three months, and usually over grinder settings.
""",
    ),
    (
        "Spring Blend Launch",
        "Spring Blend brief",
        """\
## The coffee

60% washed Colombia and 40% natural Ethiopia, roasted light. It tastes of apricot and honey.

## The plan

- [x] Choose the lots from {Green coffee}
- [x] Fix the roast profile
- [ ] Print the bags
- [ ] Write to subscribers

We will call it a success at **900 kg** sold in twelve weeks.
""",
    ),
    (
        "Roastery Operations",
        "Roast day checklist",
        """\
## Before

- Empty the chaff collector, and warm the drum for 30 minutes.
- Total the unshipped {Orders} by coffee, and add 18% for weight lost in roasting.

## After

- Keep a 100 g sample of each batch for a month.
- Take what you used off {Green coffee}.
""",
    ),
]

# Project, title, status, priority, days until it is due, and description.
TASKS = [
    ("Wholesale", "Call the accounts that have gone quiet", "todo", "high", 3, "See {Accounts}."),
    ("Wholesale", "Chase unpaid orders from last month", "in_progress", "urgent", -1, "{Orders}"),
    ("Wholesale", "Review the volume bands", "todo", "normal", 21, "Update {Wholesale pricing}."),
    ("Wholesale", "Barista training at Lantern Café", "done", "normal", -6, ""),
    ("Wholesale", "Pitch to the airport lounge", "cancelled", "low", None, "They chose capsules."),
    (
        "Spring Blend Launch",
        "Choose the bag design",
        "needs_input",
        "high",
        2,
        "Matte paper costs €0.12 more a bag than foil, and is recyclable. {Spring Blend brief}",
    ),
    ("Spring Blend Launch", "Draft the e-mail to subscribers", "todo", "normal", 10, ""),
    ("Spring Blend Launch", "Photograph the new bags", "todo", "low", 14, ""),
    ("Spring Blend Launch", "Cost the blend at three bag sizes", "in_progress", "normal", 5, ""),
    ("Spring Blend Launch", "Fix the roast profile", "done", "high", -9, ""),
    ("Roastery Operations", "Reorder the Brazil lot", "todo", "urgent", 1, "{Green coffee}"),
    ("Roastery Operations", "Service the afterburner", "in_progress", "normal", 8, ""),
    ("Roastery Operations", "Calibrate the scales", "failed", "normal", -3, "One drifts by 4 g."),
]
COMMENTS = {
    "Choose the bag design": "The printer needs an answer this week. Paper or foil?",
    "Chase unpaid orders from last month": "Reminders are out. I will ring the two largest next.",
}

SKILLS = [
    (
        "Wholesale quote",
        ["quote", "offer", "discount"],
        "Read the page Wholesale pricing first. Give the price for one kilogram, the monthly total "
        "and the payment terms, in one short table. A quote holds for 30 days.",
    ),
    (
        "Weekly update",
        ["weekly update", "status report"],
        "Use three headings: Done, Next and Stuck. Take them from the Task board, link each Task, "
        "and stay under 200 words.",
    ),
]

ACCOUNTS = {
    "Café": ["Lantern Café", "Second Pour", "Tide Table", "Little Fern", "Platform Nine Coffee"],
    "Office": ["Kestrel Studio", "Brightwell Labs", "Dockside Works"],
    "Restaurant": ["Salt & Ember", "The Copper Pot"],
    "Hotel": ["Hotel Meridiana", "The Old Customs House"],
}
COFFEES = {"House Espresso": 22, "Colombia Huila": 29, "Ethiopia Guji": 31, "Decaf": 26}
LOTS = [
    ("0412", "Brazil Cerrado", "Natural", 140, 300),
    ("0415", "Colombia Huila", "Washed", 620, 250),
    ("0421", "Ethiopia Guji", "Natural", 410, 150),
    ("0423", "Guatemala Antigua", "Washed", 275, 150),
    ("0430", "Mexico Chiapas decaf", "Washed", 95, 60),
]
