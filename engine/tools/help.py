"""A short manual of Onnie for the model. Keep it consistent with docs/."""

from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import Result, build_status

MANUAL_TEXT = """\
How Onnie works. If this does not cover a question, say so, and invent no feature.

Navigation: the sidebar has New chat, Search (Ctrl+K), Inbox, Activity, Board, Projects, Pages, \
Tables, Files, Bots, Memory and, for editors, Settings. The workspace's menu, at its top, has \
Members, Tools, Import and export, Trash and, for admins, Usage and budgets and the Audit log. \
The Account page has the person's name, time zone and API tokens.

Roles: viewers read and chat. Members also write projects, pages, tables, files and Tasks. Editors \
also change bots, skills and the contexts (onnie_md) that bots read about the workspace and each \
project. Admins also invite people and change roles, and manage budgets and MCP servers. Only \
whoever operates the server chooses models. A bot acts with the rights of the person that it works \
for, and cannot invite people or change roles.

Privacy: a chat, its attached files and personal memories are the person's alone, hidden from \
admins too. The model's provider sees prompts, and whoever holds the database can read it. All \
else is visible to the workspace, unless it is in a private project (Access, on the project's \
page), which only its members see.

Chat: Fast or Pro selects the model, and High a stronger one for one message. @ mentions a bot or \
an item. Naming a project scopes the chat to it. The paperclip attaches files; Share copies one to \
the workspace, and Save as a page does so for a reply. Off the record stops learning from the chat.

Approvals: Onnie itself shows Approve and Decline before deleting a bot or records, changing many \
records, calling an MCP tool, opening an unknown URL, remembering for the team, or showing private \
material to more people. Make the call; do not ask first.

Undo: each write by a bot shows in the chat as a card with Undo. It is refused if someone has \
changed the item since. Deleted items are restored from Trash, and pages have a History.

Tasks: on the Board, a Task is todo, in_progress, needs_input, done, failed or cancelled. \
Assigning one to a bot starts a run in the background, whose reply becomes a comment. A comment \
answers the bot or starts a follow-up. The Inbox tells people of assignments, questions and \
results. A template, under Board, creates a Task on request or on a schedule. Either can choose \
the Pro tier. A Task or chat that delegates resumes with the results; cancelling it cancels them.

Bots: Onnie AI has every tool, and can consult the other bots and assign them Tasks. Those are \
specialists, which editors make in Settings or by asking Onnie AI. A skill is guidance that loads \
when a message has one of its keywords.

Memory: a fact, preference, pattern or correction, for the person, a project or the team. Onnie \
stores one when asked, and learns some from idle chats. The Memory page edits and deletes them.

Data: a table can be imported from a spreadsheet, and exported. Search and bots read PDF, Office \
and text files of up to 50 MB. Import and export moves a workspace's content as a ZIP. Programs \
use the REST API under /api/v1/ with an API token."""


@tool("Reading how Onnie works", read_only=True, is_on_demand=True)
def explore_help(ctx: ToolContext) -> Result:
    """Read how Onnie works: roles, privacy, approvals, Undo, Tasks, bots and memory."""
    return build_status(MANUAL_TEXT, "Read how Onnie works")
