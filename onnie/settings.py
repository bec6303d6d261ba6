"""Settings come from the environment and the data directory. See docs/configuration.md."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.http.request import split_domain_port
from django.utils.csp import CSP

from onnie.supervisor.data_directory import DataDirectory
from onnie.supervisor.errors import StackError

django_stubs_ext.monkeypatch()

env = environ.Env()
DATA_DIRECTORY = DataDirectory.from_environment()
PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
ASSETS_DIRECTORY = (
    PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "templates").is_dir() else PACKAGE_DIRECTORY.parent
)

DEBUG = False
SECRET_KEY = env.str("ONNIE_SECRET_KEY", "") or DATA_DIRECTORY.get_secret_key()
LOOPBACK_NAMES = ["127.0.0.1", "localhost", "[::1]"]
PUBLIC_URL = urlsplit(env.str("ONNIE_URL", ""))
if PUBLIC_URL.geturl() and not re.fullmatch(r"https?://[^/?#@\s]+/?", PUBLIC_URL.geturl()):
    raise StackError("ONNIE_URL must be like https://onnie.example.com, with no path.")
ONNIE_URL = PUBLIC_URL.geturl().rstrip("/").lower() or "http://localhost:8000"
if PUBLIC_URL.netloc:
    ALLOWED_HOSTS = [*LOOPBACK_NAMES, split_domain_port(PUBLIC_URL.netloc)[0]]
    CSRF_TRUSTED_ORIGINS = [ONNIE_URL]
else:
    ALLOWED_HOSTS = LOOPBACK_NAMES
if PUBLIC_URL.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    ALLAUTH_TRUSTED_PROXY_COUNT = 1  # Otherwise all users share the proxy's login rate limit.
X_FRAME_OPTIONS = "DENY"
# Onnie cannot guarantee TLS on subdomains, so it sets no HSTS includeSubDomains or preload.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

INSTALLED_APPS = [
    "onnie",
    "engine",
    "memory",
    "workspaces",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.contrib.postgres",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "django_celery_beat",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
]
SIMPLE_HISTORY_DATE_INDEX = False
MIDDLEWARE = [
    "onnie.proxy.public_url_middleware",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "workspaces.auth.middleware.IdentityMiddleware",
    "workspaces.time_zones.activate_user_time_zone",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
ROOT_URLCONF = "onnie.urls"
TIME_ZONE = "UTC"
USE_I18N = False

# Services

DATABASES = {
    "default": {
        **env.db_url_config(env.str("DATABASE_URL", "") or DATA_DIRECTORY.database_url),
        "ENGINE": "workspaces.db.postgres",
    },
    # Used only for migrations.
    "owner": env.db_url_config(env.str("DATABASE_OWNER_URL", "") or DATA_DIRECTORY.owner_url),
}
DATABASES["default"].setdefault("OPTIONS", {}).update(
    pool={"min_size": 1, "max_size": 8},
    prepare_threshold=0,  # Only for `execute_prepared`: the ORM's own cursors never prepare.
)
DATABASE_ROUTERS = ["workspaces.db.transactions.OwnerMigrationRouter"]

REDIS_URL = env.str("REDIS_URL", "") or DATA_DIRECTORY.redis_url
CACHES = {
    "default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}
}
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "workspaces.realtime.channel_layer.ValkeyChannelLayer",
        "CONFIG": {"url": REDIS_URL},
    }
}

CELERY_BROKER_URL = REDIS_URL.replace("unix://", "redis+socket://")
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "ack_emulation": False,  # Tasks are acknowledged on receipt, so it only costs round trips.
    "priority_steps": [0],
    "socket_timeout": 5,
    "max_retries": 0,  # For publishing. Workers and beat reconnect by the setting above.
}
# The sweep or beat recovers a lost message, so publishing need not wait for an unreachable broker.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = ONNIE_WORKER_THREADS = env.int("ONNIE_WORKER_THREADS", 600)
CELERY_WORKER_DISABLE_PREFETCH = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BEAT_SCHEDULER = "django_celery_beat.schedulers:DatabaseScheduler"
CELERY_BEAT_SCHEDULE = {
    "dispatch": {
        "task": "engine.tasks.dispatch",
        "schedule": 15,
        "options": {"expire_seconds": 15},
    },
    "index": {
        "task": "engine.tasks.index_passages",
        "schedule": 5,
        "options": {"expire_seconds": 5},
    },
    "learn": {
        "task": "engine.tasks.dispatch_learning",
        "schedule": 5,
        "options": {"expire_seconds": 5},
    },
    "archive jobs": {
        "task": "engine.tasks.dispatch_archive_jobs",
        "schedule": 15,
        "options": {"expire_seconds": 15},
    },
    "evaluations": {
        "task": "engine.tasks.dispatch_evaluations",
        "schedule": 15,
        "options": {"expire_seconds": 15},
    },
    "reread files": {
        "task": "engine.tasks.reread_files",
        "schedule": 10,
        "options": {"expire_seconds": 10},
    },
    "delete files": {"task": "engine.tasks.delete_files", "schedule": 60},
    # Each member's last run is stored in Postgres: beat would reset a weekly interval on restart.
    "weekly memory compaction": {"task": "engine.tasks.compact_memory", "schedule": 3600},
}
ONNIE_ALLOW_WORKSPACE_CREATION = env.bool("ONNIE_ALLOW_WORKSPACE_CREATION", False)
ONNIE_TASK_RUNS = env.int("ONNIE_TASK_RUNS", 8)
ONNIE_LEASE_SECONDS = env.float("ONNIE_LEASE_SECONDS", 20)
ONNIE_MODEL_SILENCE_SECONDS = env.float("ONNIE_MODEL_SILENCE_SECONDS", 300)
ONNIE_CONSULTATION_SECONDS = env.float("ONNIE_CONSULTATION_SECONDS", 60)

SENDS_EMAIL = bool(env.str("EMAIL_URL", ""))
if SENDS_EMAIL:
    vars().update(env.email_url("EMAIL_URL"))
EMAIL_TIMEOUT = 30
DEFAULT_FROM_EMAIL = env.str("ONNIE_EMAIL_FROM", "onnie@localhost")

# Models set in the environment. They override those stored in the database.

OPENAI_BASE_URL = env.str("OPENAI_BASE_URL", "")
OPENAI_API_KEY = env.str("OPENAI_API_KEY", "")
ONNIE_MODELS = {
    (tier, variant): env.str(f"ONNIE_MODEL_{tier}_{variant}".upper(), "")
    or env.str("ONNIE_MODEL", "")
    for tier in ("fast", "pro")
    for variant in ("standard", "high")
}
ONNIE_CONTEXT_TOKENS = int(env.str("ONNIE_CONTEXT_TOKENS", "") or 0) or None


def _read_prices(name: str) -> list[float]:
    with suppress(ValueError):
        prices: list[float] = env.list(name, cast=float, default=[])
        if all(0 <= price < 1e9 for price in prices):
            return prices
    raise StackError(f"{name} must hold prices of 0 or more, such as 2.5.")


ONNIE_MODEL_PRICES = _read_prices("ONNIE_MODEL_PRICES")

# Memory

ONNIE_EMBEDDING_MODEL = env.str("ONNIE_EMBEDDING_MODEL", "") or "Xenova/all-MiniLM-L6-v2"
ONNIE_EMBEDDING_URL = env.str("ONNIE_EMBEDDING_URL", "").rstrip("/")
ONNIE_EMBEDDING_KEY = env.str("ONNIE_EMBEDDING_KEY", "")
ONNIE_EMBEDDING_PRICE = next(iter(_read_prices("ONNIE_EMBEDDING_PRICE")), None)
EMBEDDING_METER = (
    "engine.billing.embedding_calls.send_metered_request"  # `memory` may not import `engine`.
)
ONNIE_LEARN_AFTER_SECONDS = env.float("ONNIE_LEARN_AFTER_SECONDS", 60)
# The matrices are small, and idle OpenBLAS threads would busy-wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Files and external tools

STORAGES: dict[str, dict[str, object]] = {
    "default": {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {"location": DATA_DIRECTORY.path / "files"},
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
if ONNIE_S3_BUCKET := env.str("ONNIE_S3_BUCKET", ""):
    STORAGES["default"] = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {
            "bucket_name": ONNIE_S3_BUCKET,
            "endpoint_url": env.str("ONNIE_S3_URL", "") or None,
        },
    }
FILE_UPLOAD_PERMISSIONS, FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o600, 0o700

ONNIE_SEARCH = env.str("ONNIE_SEARCH", "").lower() or "ddgs"
ONNIE_SEARCH_URL = env.str("ONNIE_SEARCH_URL", "")
ONNIE_SEARCH_KEY = env.str("ONNIE_SEARCH_KEY", "")
ONNIE_FETCH = env.bool("ONNIE_FETCH", True)
ONNIE_FETCH_PRIVATE_HOSTS = env.list("ONNIE_FETCH_PRIVATE_HOSTS", default=[])
ONNIE_MCP_PRIVATE_HOSTS = env.list("ONNIE_MCP_PRIVATE_HOSTS", default=[])
ONNIE_IMAGE_MODEL = env.str("ONNIE_IMAGE_MODEL", "")
ONNIE_IMAGE_URL = env.str("ONNIE_IMAGE_URL", "")
ONNIE_IMAGE_KEY = env.str("ONNIE_IMAGE_KEY", "")
ONNIE_IMAGE_PRICE = next(iter(_read_prices("ONNIE_IMAGE_PRICE")), None)

# Accounts

AUTH_USER_MODEL = "workspaces.User"
AUTHENTICATION_BACKENDS = ["workspaces.auth.sessions.Backend"]
SESSION_ENGINE = "workspaces.auth.sessions"
PASSWORD_HASHERS = ["workspaces.auth.hashers.LimitedArgon2Hasher"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
# Cookies ignore ports, and other Django sites on this host use the default names.
SESSION_COOKIE_NAME = "onnie_session"
ACCOUNT_ADAPTER = "workspaces.views.sessions.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_RATE_LIMITS = {"login": "300/m/ip", "login_failed": "30/m/ip,5/5m/key"}
PASSWORD_RESET_TIMEOUT = 3600

ONNIE_OIDC_URL = env.str("ONNIE_OIDC_URL", "").rstrip("/")
ONNIE_OIDC_NAME = env.str("ONNIE_OIDC_NAME", "") or "single sign-on"
SOCIALACCOUNT_ADAPTER = "onnie.auth.oidc.OidcAdapter"
SOCIALACCOUNT_LOGIN_ON_GET = True  # The CSP's form-action forbids a redirect to another origin.
if ONNIE_OIDC_URL:
    INSTALLED_APPS += ["allauth.socialaccount.providers.openid_connect"]
    _OIDC_APP = {
        "provider_id": "sso",
        "name": ONNIE_OIDC_NAME,
        "client_id": env.str("ONNIE_OIDC_CLIENT_ID", ""),
        "secret": env.str("ONNIE_OIDC_CLIENT_SECRET", ""),
        "settings": {"server_url": ONNIE_OIDC_URL, "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_OIDC_APP]}}

# Pages

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIRECTORY / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "onnie.auth.get_sign_in_options",
            ],
            "builtins": ["django.templatetags.static", "workspaces.templatetags.ui"],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS_DIRECTORY / "static"]
WHITENOISE_USE_FINDERS = True
SECURE_CSP = {
    "default-src": [CSP.NONE],
    "script-src": [CSP.SELF],
    "style-src": [CSP.SELF],
    "img-src": [CSP.SELF],
    "connect-src": [CSP.SELF],
    "form-action": [CSP.SELF],
    "base-uri": [CSP.NONE],
    "frame-ancestors": [CSP.NONE],
}

# API

# Holds the longest message even when every character is a JSON-escaped surrogate pair.
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 2**20
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "workspaces.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["workspaces.api.errors.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "workspaces.api.pagination.Pagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "workspaces.api.errors.handle_exception",
    "COERCE_DECIMAL_TO_STRING": False,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Onnie",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_NAME_OVERRIDES": {
        "MemoryKindEnum": "memory.models.Kind",
        "ArchiveJobStatusEnum": "workspaces.models.ArchiveJobStatus",
        "EvaluationStatusEnum": "engine.models.EvaluationStatus",
        "RoleEnum": "workspaces.models.Role",
        "SpeakerEnum": "engine.models.MessageRole",
        "PriorityEnum": "workspaces.models.Priority",
        "TaskStatusEnum": "workspaces.models.TaskStatus",
        "StatusEnum": "engine.models.Status",
        "ReasonEnum": "engine.models.Reason",
        "VariantEnum": "engine.models.Variant",
    },
}

ONNIE_METRICS_TOKEN = env.str("ONNIE_METRICS_TOKEN", "")
_LOG_FORMAT = env.str("ONNIE_LOG_FORMAT", "") or ("text" if sys.stderr.isatty() else "json")
_LOG_FORMATTER = "JsonFormatter" if _LOG_FORMAT == "json" else "RedactingFormatter"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "redacting": {
            "class": f"onnie.diagnostics.logs.{_LOG_FORMATTER}",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Django's warnings log the path of each rejected request, which can hold a one-time token.
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "engine": {"level": env.str("ONNIE_LOG_LEVEL", "").upper() or "WARNING"},
        # These log the requests and responses of MCP servers and search engines.
        "mcp": {"level": "CRITICAL"},
        "ddgs": {"level": "CRITICAL"},
    },
}
