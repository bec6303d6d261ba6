"""Downloads and builds what the tests cache. Without this, the first test to need it does."""

from onnie.supervisor.programs import LLAMA_BUNDLE, OLLAMA_BUNDLE
from tests.support.cluster import ensure_template, migrate_embedded_cluster
from tests.support.deployment import migrate_deployment_cluster
from tests.support.tiny_model import get_tiny_gguf


def prepare_caches():
    for migrate_cluster in (migrate_embedded_cluster, migrate_deployment_cluster):
        ensure_template(migrate_cluster)
    for bundle in (LLAMA_BUNDLE, OLLAMA_BUNDLE):
        bundle.install()
    get_tiny_gguf()


if __name__ == "__main__":
    prepare_caches()
