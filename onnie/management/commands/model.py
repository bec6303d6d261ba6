import sys
from collections.abc import Mapping
from functools import cache
from getpass import getpass
from typing import Any, cast

from django.conf import settings
from django.core.management import CommandError, CommandParser

from engine.actions import connections
from engine.actions.connections import LOCAL_CONNECTION_NAME, SLOTS, ModelChoice, SlotChanges
from engine.llm.slots import build_endpoint
from engine.providers.presets import PRESETS
from engine.providers.types import Endpoint, Model, ProviderError
from onnie.management.base import ServicesCommand
from onnie.setup.model_setup import arguments, local, model_checks
from onnie.setup.model_setup.overview import format_overview, get_configured_slots
from onnie.supervisor import pids
from workspaces.db.transactions import open_operator_transaction

Options = Mapping[str, Any]


class Command(ServicesCommand):
    help = "Lists, adds and tests model connections, and assigns slots, windows and prices."

    def add_arguments(self, parser: CommandParser) -> None:
        arguments.add_model_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            getattr(self, f"handle_{options['action'] or 'list'}")(options)
        except ProviderError as error:
            raise CommandError(error) from error
        except (KeyboardInterrupt, EOFError) as error:
            raise CommandError("Interrupted. The slots are unchanged.") from error

    def handle_list(self, options: Options) -> None:
        self.stdout.write("\n".join(format_overview()))

    def handle_add(self, options: Options) -> None:
        preset = next((item for item in PRESETS if item.key == options["preset"]), None)
        url = options["url"] or (preset and preset.base_url)
        if not url:
            keys = ", ".join(item.key for item in PRESETS)
            raise CommandError(f"Name a preset ({keys}), or give --url.")
        if options["name"] == LOCAL_CONNECTION_NAME:
            raise CommandError(
                f"The name {LOCAL_CONNECTION_NAME} is reserved for `onnie model local`."
            )
        connections.validate_endpoint(url)  # Validate the URL before prompting for a key.
        endpoint = connections.validate_endpoint(url, read_key(options["key"]), options["api"])
        if preset and preset.needs_key and not endpoint.api_key:
            raise CommandError(f"{preset.label} needs an API key. Give it with --key.")
        if preset:
            self.stdout.write(preset.note)
        if not options["model"]:
            self.print_available_models(endpoint)
            return
        name = options["name"] or options["preset"] or connections.get_default_name(endpoint)
        model = Model(endpoint, options["model"])
        slots = options["slots"] or list(SLOTS)
        self.assign_slots(slots, dict.fromkeys(slots, (name, model)), options)

    def handle_set(self, options: Options) -> None:
        targets = {}
        if options["connection"] or options["model"]:
            targets = {slot: resolve_slot_target(slot, options) for slot in options["slots"]}
        elif not get_adjustments(options):
            raise CommandError("Give --connection, --model, --window, --prices or --[no-]tools.")
        self.assign_slots(options["slots"], targets, options)

    def handle_test(self, options: Options) -> None:
        slots, probe_with_cache, failed_slots = (
            get_configured_slots(),
            cache(model_checks.probe_model),
            [],
        )
        for name in options["slots"]:
            try:
                if name not in slots:
                    raise ProviderError("No model is set.")
                model = slots[name].model
                self.stdout.write(f"{name}: {model.name}: {probe_with_cache(model).detail}")
            except ProviderError as error:
                self.stdout.write(f"{name}: {error}")
                failed_slots.append(name)
        if failed_slots:
            raise CommandError(f"No answer for {', '.join(failed_slots)}.")

    def handle_remove(self, options: Options) -> None:
        name = options["name"]
        if name == LOCAL_CONNECTION_NAME:
            local.stop_model()
        if name != LOCAL_CONNECTION_NAME or connections.is_connected(
            LOCAL_CONNECTION_NAME
        ):  # It may never have connected.
            connections.remove_connection(name=name)
        self.handle_list(options)

    def handle_local(self, options: Options) -> None:
        if not pids.find_process(settings.DATA_DIRECTORY, pids.SUPERVISOR_NAME):
            raise CommandError("Start `onnie up` first: it downloads and runs the model.")
        local.start_model(options["source"])
        last_step = None
        for status in local.poll_status():
            if (step := (status.state, int((status.fraction or 0) * 20))) != last_step:
                self.stdout.write(status.detail)
                self.stdout.flush()
                last_step = step
        # The server runs one model, so the slots that already use it are reassigned too.
        stored_slots = connections.get_stored_slots()
        slots = [
            name
            for name in stored_slots
            if stored_slots[name].connection.name == LOCAL_CONNECTION_NAME
        ]
        slots += options["slots"] or SLOTS
        self.assign_slots(
            slots, dict.fromkeys(slots, (LOCAL_CONNECTION_NAME, local.build_model(status))), options
        )

    def print_available_models(self, endpoint: Endpoint) -> None:
        if not (available_models := model_checks.fetch_models(endpoint)):
            raise CommandError(f"{endpoint.host} lists no models. Name one with --model.")
        for model_info in available_models:
            context_label = (
                f"  ({model_info.context_tokens:,} tokens)" if model_info.context_tokens else ""
            )
            self.stdout.write(f"{model_info.name}{context_label}")
        self.stdout.write("Nothing is stored yet. Run this again with --model NAME.")

    def assign_slots(
        self, slots: list[str], targets: Mapping[str, tuple[str, Model]], options: Options
    ) -> None:
        """Test every model in `targets`, then update `slots` in one transaction."""
        models = dict.fromkeys(model for _, model in targets.values())
        choices = {model: self.probe_model(model) for model in models}
        with open_operator_transaction():
            for slot, (name, model) in targets.items():
                choice = {slot: choices[model]}
                connections.connect_endpoint(
                    name=name, endpoint=model.endpoint, choices=choice, prices=options.get("prices")
                )
            connections.update_slots(slots=slots, **get_adjustments(options))
        self.handle_list(options)

    def probe_model(self, model: Model) -> ModelChoice:
        self.stdout.write(f"Testing {model.name} at {model.endpoint.host} …")
        self.stdout.flush()
        probe_result = model_checks.probe_model(model)
        warning = "" if probe_result.calls_tools else f" {model_checks.CHAT_ONLY_WARNING}"
        self.stdout.write(f"{probe_result.detail}{warning}\n\n")
        return ModelChoice(model.name, probe_result.calls_tools)


def read_key(argument: str | None) -> str:
    if argument == "-":
        return sys.stdin.readline()
    if argument is None and sys.stdin.isatty():
        return getpass("API key (Enter for none): ")
    return argument or ""


def get_adjustments(options: Options) -> SlotChanges:
    values = {name: options[name] for name in SlotChanges.__annotations__ if name in options}
    return cast(SlotChanges, values)


def resolve_slot_target(slot: str, options: Options) -> tuple[str, Model]:
    """Return the connection name and model for `slot`. Omitted options keep stored values."""
    row = connections.get_stored_slots().get(slot)
    name = options["connection"] or (row and row.connection.name)
    model = options["model"] or (row and row.model)
    if not (name and model):
        raise CommandError(f"{slot} has no stored model. Give both --connection and --model.")
    return name, Model(build_endpoint(connections.get_connection(name)), model)
