"""The arguments of `onnie model`."""

import re
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from decimal import Decimal
from typing import NoReturn

from engine.actions.connections import MAX_CONTEXT_TOKENS, MIN_CONTEXT_TOKENS, SLOTS
from engine.llm.slots import Prices
from engine.providers.presets import PRESETS
from onnie.setup.model_setup.local import DEFAULT_MODEL_SIZE_LABEL
from onnie.supervisor.local_model import DEFAULT_MODEL

SLOT_HELP = f"{', '.join(SLOTS)} or all"


def add_model_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", title="actions")
    actions.add_parser("list", help="show the slots and the connections (the default)")

    add_parser = actions.add_parser("add", help="connect an endpoint, test a model and fill slots")
    add_parser.add_argument("preset", nargs="?", choices=[preset.key for preset in PRESETS])
    add_parser.add_argument("--url", help="of any OpenAI-compatible API; it often ends in /v1")
    add_parser.add_argument("--key", help="or - to read standard input; default: a hidden prompt")
    add_parser.add_argument("--api", choices=["chat", "responses"], help="default: by the host")
    add_parser.add_argument("--name", help="of the connection; default: the preset, or the host")
    add_parser.add_argument(
        "--model", type=_parse_model, help="without it, the endpoint's models are listed"
    )

    set_parser = actions.add_parser("set", help="change a slot")
    set_parser.add_argument("slots", metavar="SLOT", type=_parse_slots, help=SLOT_HELP)
    set_parser.add_argument("--connection")
    set_parser.add_argument("--model", type=_parse_model)

    test_parser = actions.add_parser("test", help="test the slots' models with a real tool call")
    test_parser.add_argument(
        "slots", metavar="SLOT", type=_parse_slots, nargs="?", default="all", help=SLOT_HELP
    )

    remove_parser = actions.add_parser("remove", help="delete a connection and clear its slots")
    remove_parser.add_argument("name", metavar="CONNECTION")

    local_parser = actions.add_parser("local", help="run a model on this machine and fill slots")
    local_parser.add_argument(
        "source",
        nargs="?",
        default=DEFAULT_MODEL,
        help=f"owner/repo[:QUANT] or a .gguf file; default: %(default)s, "
        f"{DEFAULT_MODEL_SIZE_LABEL}",
    )

    for subparser in (add_parser, local_parser):
        subparser.add_argument(
            "--slot",
            dest="slots",
            type=_parse_slots,
            action="extend",
            help=f"{SLOT_HELP} (the default)",
        )
    for subparser in (add_parser, set_parser):
        _add_adjustment_arguments(subparser)
    for subparser in (parser, *actions.choices.values()):
        subparser.error = _exit_with_error  # type: ignore[method-assign]  # Omit the usage text.


def _add_adjustment_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(argument_default=SUPPRESS)
    group.add_argument(
        "--window",
        dest="context_tokens",
        metavar="TOKENS",
        type=_parse_context_tokens,
        help="or auto",
    )
    group.add_argument(
        "--prices",
        metavar="IN,[CACHED,]OUT",
        type=_parse_prices,
        help="US dollars for a million tokens, or auto",
    )
    group.add_argument(
        "--tools", dest="calls_tools", action=BooleanOptionalAction, help="overrule the test"
    )


def _exit_with_error(message: str) -> NoReturn:
    sys.exit(f"onnie model: {message}")


def _parse_slots(text: str) -> list[str]:
    if text not in (*SLOTS, "all"):
        raise ArgumentTypeError(f"choose {SLOT_HELP}")
    return [text] if text in SLOTS else list(SLOTS)


def _parse_model(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ArgumentTypeError("give the model's name")
    return text.strip()


def _parse_context_tokens(text: str) -> int | None:
    if text == "auto":
        return None
    if not (
        re.fullmatch(r"\d{1,9}", text) and MIN_CONTEXT_TOKENS <= int(text) <= MAX_CONTEXT_TOKENS
    ):
        raise ArgumentTypeError(
            f"give a number from {MIN_CONTEXT_TOKENS} to {MAX_CONTEXT_TOKENS}, or auto"
        )
    return int(text)


def _parse_prices(text: str) -> Prices | None:
    if text == "auto":
        return None
    rate_pattern = r"\d{1,6}(\.\d{1,6})?"
    if not re.fullmatch(rf"{rate_pattern}(,{rate_pattern}){{1,2}}", text):
        raise ArgumentTypeError("give IN,OUT or IN,CACHED,OUT, such as 2.5,1.25,10, or auto")
    rates = [Decimal(part) for part in text.split(",")]
    return Prices(input=rates[0], cached=rates[-2], output=rates[-1])
