from django.db import connection
from django.http import Http404

from engine.actions.connections import LOCAL_CONNECTION_NAME, connect_endpoint, is_connected
from engine.actions.workspaces import provision_workspace
from onnie.setup.first_run.link import is_set_up
from onnie.setup.first_run.plans import ModelPlan
from onnie.setup.model_setup import local
from workspaces.actions.accounts import create_account
from workspaces.db.transactions import open_operator_transaction, open_user_transaction
from workspaces.models import User


def finish_first_run(
    *, name: str, email: str, password: str, workspace: str, plan: ModelPlan | None
) -> User:
    """Create the operator, the first workspace and the model slots, atomically and only once."""
    with open_operator_transaction():
        with connection.cursor() as cursor:  # Also blocks a concurrent `onnie adduser`.
            cursor.execute(f"LOCK TABLE {User._meta.db_table} IN EXCLUSIVE MODE")
        if is_set_up():
            raise Http404
        operator = create_account(email=email, password=password, name=name, operator=True)
        with open_user_transaction(operator.id):
            provision_workspace(user=operator, name=workspace)
        if plan:
            connect_endpoint(name=plan.connection, endpoint=plan.endpoint, choices=plan.choices)
    if not is_connected(LOCAL_CONNECTION_NAME):
        local.stop_model()  # The page may have started it before another provider was chosen.
    return operator
