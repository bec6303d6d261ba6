"""The `onnie` command, which is `manage.py` under another name."""

import gc
import os
import signal
import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.db import OperationalError

from onnie.supervisor.errors import StackError, collapse_whitespace
from onnie.supervisor.services import close_connections


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "onnie.settings"
    gc.set_threshold(10_000)  # At the default 700, collections mostly scan new imports.
    try:
        execute_from_command_line(["onnie", *sys.argv[1:]])
        sys.stdout.flush()
    except StackError as error:
        sys.exit(str(error))
    except OperationalError as error:  # From Django's own commands, which start no services.
        sys.exit(f"Cannot use the database. Is `onnie up` running? {collapse_whitespace(error)}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # As in `onnie model | head -1`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the final flush.
        sys.exit(128 + signal.SIGPIPE)
    finally:
        # An open pool joins its threads in __del__, which raises during interpreter shutdown.
        if settings.configured:
            close_connections()
        gc.freeze()  # The collections at interpreter shutdown would take a third of a command.
