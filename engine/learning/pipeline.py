"""Extracts memories from an idle chat, starting where the previous pass ended."""

from datetime import timedelta
from itertools import chain, zip_longest
from uuid import UUID

from django.utils import timezone

from engine.access import lock_own_chat
from engine.executions import events
from engine.executions.audience import WORKSPACE, find_narrower_sources, load_sources
from engine.executions.chat_writer import ChatWriter, open_chat_writer
from engine.executions.lifecycle import compute_learning_time
from engine.learning.background import BackgroundModelClient, ModelUnavailableError
from engine.learning.excerpts import Excerpt, has_two_turns, load_excerpt
from engine.learning.extraction import (
    Lesson,
    MalformedReplyError,
    build_extraction_request,
    is_confidential,
    parse_lessons,
)
from engine.learning.review import apply_review, build_review_request
from engine.models import Chat, Execution, Status
from engine.worker.priority import wait_for_interactive_runs
from memory.actions import add_memory, filter_current_ids
from memory.embeddings.service import embed_text
from memory.embeddings.types import Embedding
from memory.models import Memory, Scope
from memory.retrieval.recall import embed_query, recall_memories
from workspaces.access import filter_membership, filter_untrashed
from workspaces.db.transactions import open_user_transaction
from workspaces.models import Member, Project

MAX_RELATED_PER_MESSAGE, MAX_RELATED_MEMORIES = 5, 30
INITIAL_RETRY_DELAY, MAX_RETRY_DELAY = timedelta(seconds=30), timedelta(days=1)


def learn_from_chat(chat_id: UUID, user_id: UUID) -> None:
    with open_user_transaction(user_id):
        chats = Chat.objects.filter(pk=chat_id)
        if (chat := chats.first()) is None:
            return
        member = next(iter(filter_membership(user_id, chat.workspace_id)), None)
        is_running = Execution.objects.filter(chat=chat, status=Status.RUNNING).exists()
        if member is None or is_running or chat.off_record or not has_two_turns(chat):
            learn_at = compute_learning_time() if is_running else None
            chats.filter(learn_at=chat.learn_at).update(learn_at=learn_at)
            return
    try:
        _run_learning_pass(chat, member)
    except ModelUnavailableError, MalformedReplyError:
        retry_delay = min(
            MAX_RETRY_DELAY, INITIAL_RETRY_DELAY * 2 ** min(chat.learning_failures, 20)
        )
        with open_user_transaction(user_id):
            failure_count = chat.learning_failures + 1
            chats.update(learn_at=timezone.now() + retry_delay, learning_failures=failure_count)


def _run_learning_pass(chat: Chat, member: Member) -> None:
    client = BackgroundModelClient(chat)
    max_bytes = client.max_input_bytes
    with open_user_transaction(chat.user_id):
        excerpt = load_excerpt(chat, chat.learned_seq, max_bytes * 3 // 4)
    lessons, is_chat_confidential = [], chat.is_confidential
    if excerpt.new_user_texts:
        related_memories = _find_related_memories(member, chat, excerpt, max_bytes // 4)
        reply = client.request_completion(build_extraction_request(excerpt.lines, related_memories))
        lessons = parse_lessons(reply, excerpt.lines, related_memories)
        is_chat_confidential = is_chat_confidential or is_confidential(reply)
    is_shareable = member.can_write and not is_chat_confidential
    if is_shareable and (review_request := build_review_request(excerpt.lines, lessons)):
        lessons = apply_review(client.request_completion(review_request), lessons)
    embeddings = [embed_text(lesson.content, chat) for lesson in lessons]
    with open_user_transaction(chat.user_id):
        locked_chats = lock_own_chat(chat.user_id, chat.id)
        # Another pass committed first, or the chat was deleted or taken off the record.
        if (
            not locked_chats
            or locked_chats[0].off_record
            or locked_chats[0].learned_seq != chat.learned_seq
        ):
            return
        if member.can_write:  # They may have been demoted during the model calls.
            [member] = filter_membership(chat.user_id, chat.workspace_id)
        with open_chat_writer(locked_chats) as writer:
            for lesson, embedding in zip(lessons, embeddings, strict=True):
                _store_lesson(writer, member, lesson, embedding)
        next_pass_at = timezone.now() if excerpt.has_more else None
        Chat.objects.filter(pk=chat.id).update(
            learned_seq=excerpt.end_position,
            learning_failures=0,
            is_confidential=is_chat_confidential,
            learn_at=next_pass_at
            if locked_chats[0].learn_at == chat.learn_at
            else locked_chats[0].learn_at,
        )


def _find_related_memories(
    member: Member, chat: Chat, excerpt: Excerpt, max_bytes: int
) -> list[Memory]:
    """Search only the projects that are sources of `chat`, since the model reads the result."""
    with open_user_transaction(member.user_id):
        source_project_ids = {
            row.project_id for row in load_sources(ChatWriter(chat)) if not row.match_text
        }
    results = []
    for text in excerpt.new_user_texts:
        wait_for_interactive_runs()
        query = embed_query(text, member)
        with open_user_transaction(member.user_id):
            results.append(
                recall_memories(
                    member, query, MAX_RELATED_PER_MESSAGE, project_ids=source_project_ids
                )
            )
    ranked_ids = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*results))))
    return [
        memory
        for memory in ranked_ids
        if (max_bytes := max_bytes - len(memory.content.encode())) >= 0
    ][:MAX_RELATED_MEMORIES]


def _store_lesson(
    writer: ChatWriter, member: Member, lesson: Lesson, embedding: Embedding | None
) -> None:
    # Approvals do not apply here: no user reviews a lesson before it is stored.
    sources = find_narrower_sources(member, writer, WORKSPACE, lesson.content)
    project_ids = {row.project_id for row in sources if row.project_id}
    # A correction of a project's memory stays in that project.
    project_ids |= {
        old_memory.project_id for old_memory in lesson.replaces if old_memory.project_id
    }
    project_id = next(iter(project_ids)) if len(project_ids) == 1 else None
    projects = filter_untrashed(Project, member)
    is_shared = (
        lesson.is_shared
        and member.can_write
        and not writer.chat.is_confidential
        and all(row.project_id for row in sources)
        and (projects.filter(pk=project_id).exists() if project_id else not project_ids)
    )
    # A lesson replaces no shared memory until it is shared, and never a wider one.
    shared_scope = Scope.PROJECT if project_id else Scope.WORKSPACE
    shared_ids = [
        old_memory.id
        for old_memory in lesson.replaces
        if old_memory.is_shared and old_memory.project_id == project_id
    ]
    replaced_ids = [
        old_memory.id for old_memory in lesson.replaces if not old_memory.is_shared
    ] + shared_ids * is_shared
    memory = add_memory(
        actor=member,
        content=lesson.content,
        kind=lesson.kind,
        scope=shared_scope if is_shared else Scope.USER,
        project_id=project_id if is_shared else None,
        replaces=filter_current_ids(member, replaced_ids),
        embedding=embedding,
    )
    turns = Execution.objects.filter(chat=writer.chat, parent_execution=None)
    writer.emit_event(
        turns.exclude(started_at=None).latest("created_at"),
        events.LessonLearned(str(memory.id), memory.content, memory.scope, shared_ids, project_id),
        f"Learned: {memory.content}",
    )
