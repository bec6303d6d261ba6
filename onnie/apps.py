from importlib import import_module

from django.apps import AppConfig


class OnnieConfig(AppConfig):
    name = "onnie"

    def ready(self) -> None:
        # Binds every shared task to Onnie's broker.
        import_module("onnie.celery")
        import_module("onnie.auth.receivers")
