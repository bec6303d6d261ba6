"""The gateway's rendering of chat templates, and its parsing of what a model generates."""

import json

import pytest

from onnie.supervisor.local_model.parser import ReplyParser
from onnie.supervisor.local_model.template import ChatTemplate, UnsupportedTemplateError

SCHEMA_PROPERTIES = {
    "title": {"type": "string"},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "rows": {"type": "array"},
    "is_done": {"type": "boolean"},
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "save", "parameters": {"properties": SCHEMA_PROPERTIES}},
    }
]
TOOL_ARGUMENTS = {"title": "007", "note": None, "rows": [{"name": "</tool_call>"}], "is_done": True}
ARGUMENTS_JSON = json.dumps(TOOL_ARGUMENTS)
JSON_CALL = f'{{"name": "save", "arguments": {ARGUMENTS_JSON}}}'
XML_CALL = (
    "<tool_call>\n<function=save>\n<parameter=title>\n007\n</parameter>\n"
    "<parameter=note>\nnull\n</parameter>\n"
    '<parameter=rows>\n[{"name": "</tool_call>"}]\n</parameter>\n'
    "<parameter=is_done>\nTrue\n</parameter>\n</function>\n</tool_call>"
)


def parse_output(output, marker="<tool_call>", prompt=""):
    """Return the reasoning, the content and the calls, which must not depend on fragmentation."""
    results = []
    for fragments in ([output], list(output)):
        parser = ReplyParser(prompt, marker, TOOLS)
        deltas = [delta for fragment in fragments for delta in parser.feed_fragment(fragment)]
        deltas += parser.flush_buffer()
        functions = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
        reasoning, content = (
            "".join(delta.get(field, "") for delta in deltas)
            for field in ("reasoning_content", "content")
        )
        calls = [
            (function["name"], function["arguments"])
            for function in functions
            if "name" in function
        ]
        results.append((reasoning, content, calls))
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize(
    ("marker", "output", "call_count"),
    [
        ("<tool_call>", f"<tool_call>\n{JSON_CALL}\n</tool_call>\n" * 2, 2),
        ("<tool_call>", f"{XML_CALL}\n{XML_CALL}", 2),
        ("<|tool_call|>", f"<|tool_call|>[{JSON_CALL}, {JSON_CALL}]", 2),
        ("[TOOL_CALLS]", f"[TOOL_CALLS]save[ARGS]{ARGUMENTS_JSON}", 1),
        ("{", f'<|python_tag|>{{"name": "save", "parameters": {ARGUMENTS_JSON}}}', 1),
    ],
    ids=["hermes", "qwen3.5", "granite", "mistral", "llama3"],
)
def test_tool_calls_are_parsed(marker, output, call_count):
    assert parse_output(output, marker) == ("", "", [("save", ARGUMENTS_JSON)] * call_count)


@pytest.mark.parametrize(("prompt", "opening_tag"), [("", "<think>"), ("assistant\n<think>\n", "")])
def test_reasoning_is_separated_and_never_calls_a_tool(prompt, opening_tag):
    output = f"{opening_tag}Maybe {XML_CALL}</think>\n\nSaving.{XML_CALL}"
    expected_output = (f"Maybe {XML_CALL}", "Saving.", [("save", ARGUMENTS_JSON)])
    assert parse_output(output, prompt=prompt) == expected_output


@pytest.mark.parametrize(
    ("marker", "output"),
    [
        ("<tool_call>", "1 < 2, and <tool"),
        ("<tool_call>", "The tag is <tool_call> in this format."),
        ("{", '{"total": 3}'),
        ("{", f"For example: {JSON_CALL}"),
        (None, f"<tool_call>{JSON_CALL}</tool_call>"),
    ],
)
def test_text_without_a_tool_call_is_parsed_as_content(marker, output):
    assert parse_output(output, marker) == ("", output, [])


@pytest.mark.parametrize("output", [f"<tool_call>{JSON_CALL[:-1]}", XML_CALL.split("</func")[0]])
def test_an_incomplete_call_has_invalid_arguments(output):
    [(name, arguments)] = parse_output(output)[2]
    assert name == "save"
    with pytest.raises(json.JSONDecodeError):
        json.loads(arguments)


def build_template(call_source, preamble="", **metadata):
    source = (
        "{{ bos_token }}" + preamble + "{{ tools | tojson }}"
        "{% for m in messages %}<|im_start|>{{ m.role }}: {% generation %}{{ m.content }}"
        "{% endgeneration %}{% for c in m.tool_calls %}{% set f = c.function %}"
        + call_source
        + "{% endfor %}<|im_end|>{% endfor %}<|im_start|>assistant: "
    )
    return ChatTemplate({"tokenizer.chat_template": source, **metadata})


@pytest.mark.parametrize(
    ("call_source", "expected_marker"),
    [
        ("<tool_call>{{ f | tojson }}</tool_call>", "<tool_call>"),
        (
            "<tool_call><function={{ f.name }}>{% for k, v in f.arguments | items %}"
            "<parameter={{ k }}>\n{{ v }}\n</parameter>{% endfor %}</function></tool_call>",
            "<tool_call>",
        ),
        ("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}", "[TOOL_CALLS]"),
        ("{{ f | tojson }}", "{"),
    ],
)
def test_the_call_format_is_detected(call_source, expected_marker):
    assert build_template(call_source).call_marker == expected_marker


@pytest.mark.parametrize(
    "call_source",
    [
        "<call>{{ f | tojson }}</call>",
        "<tool_call>{{ f.name }}<arg_value>{{ f.arguments.key }}</arg_value></tool_call>",
        "{% no_such_tag %}",
        "{{ messages.append(1) }}",
    ],
)
def test_an_unusable_template_is_rejected(call_source):
    with pytest.raises(UnsupportedTemplateError):
        build_template(call_source)


def test_calls_that_a_template_omits_are_written_into_the_content():
    template = build_template("", preamble="Use <tool_call> tags.")
    call = {"id": "1", "function": {"name": "save", "arguments": ARGUMENTS_JSON}}
    prompt = template.render_prompt(
        [{"role": "assistant", "content": None, "tool_calls": [call]}], TOOLS
    )
    assert f"assistant: <tool_call>\n{JSON_CALL}\n</tool_call><|im_end|>" in prompt


@pytest.mark.parametrize("should_add_bos", [True, False])
def test_the_model_receives_one_bos_token_and_stops_at_the_end_of_its_turn(should_add_bos):
    tokenizer = {
        "tokenizer.ggml.tokens": ["<s>", "</s>"],
        "tokenizer.ggml.bos_token_id": 0,
        "tokenizer.ggml.eos_token_id": 1,
        "tokenizer.ggml.add_bos_token": should_add_bos,
    }
    template = build_template("{{ f | tojson }}", **tokenizer)
    assert template.render_prompt([], []).startswith("<s>") is not should_add_bos
    assert template.stop_sequences == ["</s>", "<|im_end|>"]
