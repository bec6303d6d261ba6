"""The interface that the workloads use. To add a product, subclass `Product` and `Client`."""


class Product:
    """A server under test."""

    # The cheapest tool it offers, and the arguments the model sends.
    tool = ("echo", {"text": "hi"})

    def __init__(self, output_directory, model_url, options):
        self.output_directory, self.model_url, self.options = output_directory, model_url, options
        self.pid = None  # Root of the process tree whose CPU and memory are counted.

    async def start(self):
        """Launch, or relaunch on the same data; set self.pid; return once ready."""

    async def stop(self):
        """Shut down. Also called after the process has been killed."""

    async def create_client(self):
        """Return a connected Client for a new, ordinary user."""

    async def can_admin_read(self, client):
        """Whether an admin's ordinary API returns the client's current thread."""


class Client:
    """One user's browser tab, showing one thread."""

    on_text = None  # Set by the driver; call it with each chunk of reply text on arrival.

    async def start_thread(self):
        """Switch to an empty thread."""

    async def run_turn(self, text):
        """Send a message; return when the product reports the reply as done, or raise."""

    async def connect(self):
        """Open the live connection and follow the current thread."""

    async def disconnect(self):
        """Drop the live connection."""

    async def fetch_last_reply(self):
        """Return the last reply as a page reload would get it: {"text": ..., "done": ..., ...}."""
