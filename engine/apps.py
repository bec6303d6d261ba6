from django.apps import AppConfig


class EngineConfig(AppConfig):
    name = "engine"

    def ready(self) -> None:
        import engine.receivers  # noqa: F401 (connects the receivers)
        from engine.indexing import CHAT_SOURCE_TYPES
        from memory.knowledge.sources import SOURCE_TYPES

        SOURCE_TYPES.update(CHAT_SOURCE_TYPES)
