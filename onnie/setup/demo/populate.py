"""Populates a workspace with sample data, through the same actions as the UI and API."""

import random
from datetime import timedelta
from typing import Any

from django.utils import timezone

from engine.actions.bots import create_bot
from engine.actions.skills import create_skill
from engine.admin.starters import STARTERS
from onnie.setup.demo import content
from workspaces.actions.pages import create_page
from workspaces.actions.projects import create_project
from workspaces.actions.records import write_records
from workspaces.actions.tables import ColumnFields, create_table
from workspaces.actions.tasks import add_comment, create_task
from workspaces.actions.templates import create_template
from workspaces.actions.workspaces import update_workspace
from workspaces.models import Member
from workspaces.rendering.references import format_reference

ORDER_COUNT = 400


def populate_workspace(actor: Member) -> None:
    update_workspace(actor=actor, onnie_md=content.CONTEXT)
    projects = {
        name: create_project(actor=actor, name=name, onnie_md=context).id
        for name, context in content.PROJECTS.items()
    }
    links = {}
    for project, name, types, rows in _generate_tables():
        columns = [
            _build_column(column_name, type, [row[index] for row in rows])
            for index, (column_name, type) in enumerate(types.items())
        ]
        table = create_table(actor=actor, name=name, project_id=projects[project], columns=columns)
        records = [dict(zip(types, row, strict=True)) for row in rows]
        write_records(actor=actor, table_id=table.id, records=records)
        links[name] = format_reference(table)
    for project, title, body in content.PAGES:
        body = body.format_map(links)
        page = create_page(actor=actor, title=title, body=body, project_id=projects[project])
        links[title] = format_reference(page)
    for index, (project, title, status, priority, days, description) in enumerate(content.TASKS):
        task = create_task(
            actor=actor,
            title=title,
            description=description.format_map(links),
            status=status,
            priority=priority,
            due_date=None if days is None else timezone.localdate() + timedelta(days),
            project_id=projects[project],
            assignee_user_id=actor.user_id if index % 2 else None,
        )
        if title in content.COMMENTS:
            add_comment(actor=actor, task_id=task.id, body=content.COMMENTS[title])
    for name, keywords, body in content.SKILLS:
        create_skill(actor=actor, name=name, keywords=keywords, body=body)
    bot_presets: dict[str, Any] = STARTERS
    bots = [
        create_bot(actor=actor, name=name, accept_delegated_work=True, **bot_preset)
        for name, bot_preset in bot_presets.items()
    ]
    # No schedule, so that the sample data causes no model calls.
    create_template(actor=actor, title="Write the weekly update", assignee_bot_id=bots[-1].id)


def _build_column(name: str, type: str, values: list[Any]) -> ColumnFields:
    options = sorted(set(values)) if type == "select" else []
    return ColumnFields(name=name, type=type, options=options)


def _generate_tables() -> list[tuple[str, str, dict[str, str], list[Any]]]:
    random_generator = random.Random(1)

    def format_days_ago(days: int) -> str:
        return str(timezone.localdate() - timedelta(days))

    accounts = [
        (
            name,
            kind,
            format_days_ago(random_generator.randint(200, 900)),
            random_generator.random() < 0.3,
        )
        for kind, names in content.ACCOUNTS.items()
        for name in names
    ]
    orders = []
    for number in range(ORDER_COUNT):
        age_days = (ORDER_COUNT - number) * 180 // ORDER_COUNT
        kilograms = random_generator.choice([4, 6, 10, 12, 20, 30])
        coffee, price = random_generator.choices(list(content.COFFEES.items()), [6, 2, 2, 1])[0]
        # The last two accounts have no recent orders.
        account = random_generator.choice(accounts if age_days > 70 else accounts[:-2])[0]
        is_paid = age_days > 45 or random_generator.random() < age_days / 40
        order, day = f"W-{1001 + number}", format_days_ago(age_days)
        orders.append((order, day, account, coffee, kilograms, kilograms * price, is_paid))
    account_types = {"Account": "text", "Kind": "select", "Since": "date"}
    account_types |= {"Grinder on loan": "checkbox"}
    order_types = {"Order": "text", "Date": "date", "Account": "text", "Coffee": "select"}
    order_types |= {"Kilograms": "number", "Amount": "number", "Paid": "checkbox"}
    lot_types = {"Lot": "text", "Coffee": "text", "Process": "select"}
    lot_types |= {"In stock": "number", "Reorder level": "number"}
    return [
        ("Wholesale", "Accounts", account_types, accounts),
        ("Wholesale", "Orders", order_types, orders),
        ("Roastery Operations", "Green coffee", lot_types, content.LOTS),
    ]
