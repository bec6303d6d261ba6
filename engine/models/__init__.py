from engine.models.bots import Bot
from engine.models.budgets import Budget
from engine.models.changes import Change
from engine.models.chats import Chat, Message, MessageRole
from engine.models.config_revisions import ConfigRevision
from engine.models.connections import ModelConnection, ModelSlot, Variant
from engine.models.evaluations import CaseOutcome, CaseResult, Evaluation, EvaluationStatus
from engine.models.executions import Event, Execution, Kind, LedgerEntry, Reason, Status
from engine.models.files import ChatFile
from engine.models.mcp import McpServer, Waiver
from engine.models.skills import Skill
from engine.models.sources import ChatSource, SourceKind
from engine.models.task_runs import Delegation, TaskRun
from workspaces.models import Tier

__all__ = [
    "Bot",
    "Budget",
    "CaseOutcome",
    "CaseResult",
    "Change",
    "Chat",
    "ChatFile",
    "ChatSource",
    "ConfigRevision",
    "Delegation",
    "Evaluation",
    "EvaluationStatus",
    "Event",
    "Execution",
    "Kind",
    "LedgerEntry",
    "McpServer",
    "Message",
    "MessageRole",
    "ModelConnection",
    "ModelSlot",
    "Reason",
    "Skill",
    "SourceKind",
    "Status",
    "TaskRun",
    "Tier",
    "Variant",
    "Waiver",
]
