from django.db import models
from django.db.models import DO_NOTHING

from workspaces.models import User


class UserOwned(models.Model):
    """A row with an owner. Row-level security policies compare `user` with the current user."""

    user = models.ForeignKey(
        User, DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )

    class Meta:
        abstract = True
