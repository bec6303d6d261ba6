"""Bots working on Tasks.

`queue` records the starts and stops that actions request. `dispatch` performs them as each run's
owner, because only the owner can access the run's chat. `sync_task_status` applies a run's outcome
to its Task. Locks are always taken in the order chat, Task, run.
"""
