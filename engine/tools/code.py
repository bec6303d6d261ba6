"""The `run_code` tool and the host functions that sandboxed code can call."""

import inspect
import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pydantic
from django.core.exceptions import ValidationError

from engine.executions import events
from engine.executions.audience import OWNER
from engine.executions.chat_writer import ChatWriter
from engine.integrations import sandbox
from engine.providers.types import ToolCall
from engine.toolkit.context import ToolContext
from engine.toolkit.entity_names import replace_names, resolve_names
from engine.toolkit.execution import format_tool_error
from engine.toolkit.registry import TOOLS, tool
from engine.toolkit.results import MAX_RESULT_CHARACTERS, DeferredCall, Result
from engine.toolkit.schemas import format_validation_errors
from engine.tools import data
from engine.tools.figures import Chart, Table
from engine.tools.files import show_file
from engine.tools.result_files import FileArguments, show_generated_file
from workspaces.core.text import limit_lines
from workspaces.formats.documents import CHART_MEDIA_TYPE, Document
from workspaces.realtime.event_loop import run_in_thread, submit_coroutine

MAX_CODE_CHARACTERS = 100_000
MAX_FIGURE_BYTES = 4 * 2**20
MAX_FIGURES = 10
TIMEOUT_SECONDS = 60


@tool("Running code", is_personal=True)
def run_code(ctx: ToolContext, code: str) -> DeferredCall[sandbox.RunResult]:
    """Run Python, and get its prints and last expression. No files, network, yield, numpy or
    pandas; it has math, statistics, json, re, datetime, collections, itertools. 10 s. The explore_
    tools are functions in it: explore_records and a spreadsheet's explore_file give all rows as
    dicts. table(rows, title) and chart(kind, rows, x, y, title) show the person dicts; kind is bar,
    line, scatter or pie, and x and y are keys."""
    if len(code) > MAX_CODE_CHARACTERS:
        raise ValidationError(f"Code can have at most {MAX_CODE_CHARACTERS:,} characters.")
    sandbox_host, time_zone = SandboxHost(ctx), ctx.member.user.time_zone
    run_in_sandbox = partial(
        run_in_thread, sandbox.execute_code, code, sandbox_host.build_functions(), time_zone
    )
    return DeferredCall(run_in_sandbox, sandbox_host.build_result, audience=OWNER)


class SandboxHost:
    def __init__(self, ctx: ToolContext) -> None:
        self._ctx = replace(ctx, writer=ChatWriter(ctx.writer.chat))
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._figures: list[tuple[Table | Chart | FileArguments, Any]] = []
        self._notes: list[str] = []
        self._seen_versions: dict[str, str] = {}

    def build_functions(self) -> dict[str, sandbox.HostFunction]:
        ctx = self._ctx
        functions = {}
        for name, sandbox_tool in TOOLS.items():  # No MCP tools, even those named explore_*.
            is_read_tool = name.startswith("explore_") or name == "recall"
            if is_read_tool and sandbox_tool.is_available_to(ctx.bot):
                signature = inspect.signature(data.SANDBOX_TOOLS.get(name, sandbox_tool.function))
                call = partial(self._call_read_tool, name)
                functions[name] = self._build_function(list(signature.parameters)[1:], call)
        functions["table"] = self._build_function(list(Table.model_fields), self._add_table)
        functions["chart"] = self._build_function(list(Chart.model_fields), self._add_chart)
        if TOOLS["create_file"].is_available_to(ctx.bot):
            parameter_names = list(FileArguments.model_fields)
            functions["create_file"] = self._build_function(parameter_names, self._add_file)
        return functions

    def build_result(self, ctx: ToolContext, run_result: sandbox.RunResult) -> Result:
        ctx.writer.sources |= self._ctx.writer.sources
        result, half_limit = Result("", "Ran code"), MAX_RESULT_CHARACTERS // 2
        output = run_result.output.rstrip()
        if (omitted_count := len(output) - 2 * half_limit) > 0:
            output_head, output_tail = output[:half_limit], output[-half_limit:]
            output = f"{output_head}\n({omitted_count:,} characters are left out.)\n{output_tail}"
        lines = [output, *limit_lines(dict.fromkeys(self._notes), half_limit)]
        if run_result.error:
            lines += ["Its tables and charts are not shown."] if self._figures else []
            text = "\n".join(filter(None, [f"Error: {run_result.error}", *lines]))
            return Result(text, "The code failed", ok=False, seen=self._seen_versions)
        for figure, content in self._figures:
            if isinstance(figure, FileArguments):
                result = show_generated_file(ctx, content)
                lines.append(result.text)
            elif isinstance(figure, Table):
                title = figure.title[:150] or "Table"
                ctx.writer.emit_event(ctx.root, events.TableCreated(content), title)
                lines.append(figure.describe_display())
            else:
                name = f"{figure.title[:150] or 'Chart'}.svg"
                result = show_file(ctx, name, content, Document(CHART_MEDIA_TYPE))
                lines.append(result.text)
        text = "\n".join(filter(None, lines)) or "It ran, and printed nothing."
        return replace(
            result, text=text, narration="Ran code", is_untrusted=True, seen=self._seen_versions
        )

    def _build_function(self, names: list[str], call: Callable[[str], str]) -> sandbox.HostFunction:
        def call_with_limits(arguments: str) -> str:
            if time.monotonic() > self._deadline:
                raise TimeoutError(f"the code and its reading took more than {TIMEOUT_SECONDS} s")
            if len(arguments) > MAX_FIGURE_BYTES:
                raise ValueError("the arguments are too large. Sum the rows up first")
            try:
                return call(arguments)
            except pydantic.ValidationError as error:
                raise TypeError(format_validation_errors(error)) from None
            except ValueError:
                raise
            except Exception as error:
                raise ValueError(format_tool_error(error)) from None

        return sandbox.HostFunction(names, call_with_limits)

    def _call_read_tool(self, name: str, arguments: str) -> str:
        ctx, call = self._ctx, ToolCall(self._ctx.call.id, name, arguments)
        with ctx.open_transaction():
            entity_ids = resolve_names(call, ctx.bot, ctx.writer.chat)
        ctx = replace(ctx, call=replace_names(call, entity_ids))
        if name in data.SANDBOX_TOOLS:
            output = data.call_sandbox_tool(ctx)
            self._notes += output.notes
            return output.json
        with ctx.open_transaction():
            read_tool = ctx.tool_set[name]
            step = read_tool.function(ctx, **read_tool.parse_arguments(ctx.call, ctx.bot))
        if isinstance(step, DeferredCall):
            if step.audience != OWNER:  # Code cannot pause for the audience check.
                raise ValueError(f"{name} cannot be called from code")
            outcome = submit_coroutine(step.run()).result()
            with ctx.open_transaction():
                step = step.on_complete(ctx, outcome)
        self._seen_versions |= step.seen
        return json.dumps(step.text)

    def _add_table(self, arguments: str) -> str:
        table = Table.model_validate_json(arguments)
        return self._add_figure(table, table.render_markdown)

    def _add_chart(self, arguments: str) -> str:
        chart = Chart.model_validate_json(arguments)
        return self._add_figure(chart, chart.render_svg)

    def _add_file(self, arguments: str) -> str:
        file_arguments = FileArguments.model_validate_json(arguments)
        return self._add_figure(file_arguments, file_arguments.render_file)

    def _add_figure(
        self, figure: Table | Chart | FileArguments, render_figure: Callable[[], Any]
    ) -> str:
        if len(self._figures) == MAX_FIGURES:
            raise ValueError(f"one run can show at most {MAX_FIGURES} tables, charts and files")
        self._figures.append((figure, render_figure()))
        return "null"
