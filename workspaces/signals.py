"""Signals that let the engine react to workspace actions, which may not import it.

All but the last two are sent inside the action's transaction, so a receiver that raises
rejects the action. The Task of a Task signal is locked.
"""

from django.dispatch import Signal

# Arguments: actor, task, old_status, old_bot_id. A new Task has None for both old values.
task_changed = Signal()
# Arguments: actor, task. Undo or a restore from the trash has reopened a bot's Task.
task_restored = Signal()
# Arguments: actor, comment.
comment_added = Signal()
# Arguments: member, successor (the member who takes over their work).
member_leaving = Signal()
# Arguments: member. Sent as that member, who is about to become a viewer.
member_demoting = Signal()
# Arguments: actor, project_id, user_ids. These users are losing access to the private project, or
# to an item that has moved into it. `actor` can still read it.
access_revoked = Signal()
# Arguments: actor, item_ids. Undo has reverted, or redacted, these shared items.
writes_reverted = Signal()
# Arguments: model_name. Sent after the commit of any shared write.
write_committed = Signal()
# Arguments: job. Sent after the commit of a new import or export, which needs a worker.
archive_job_created = Signal()
