"""Times code, files, and long chats and replies in a browser."""

import os
import time
from itertools import pairwise

from tests.bench.site import print_row, start_bench_instance, time_request, time_tool_call
from tests.engine.integrations.documents import attach_file, build_pdf
from tests.support.browser import launch_chromium, log_in, open_browser_page
from tests.support.scripted_model import Completion, Gate

GROUPING_CODE = """
sums = {{}}
for row in explore_records("{}"):
    sums[row["Region"]] = sums.get(row["Region"], 0) + row["Amount"]
print(sums)
"""
MARKDOWN_PARAGRAPH = (
    "Roasting **slowly** keeps the `beans` sweet, and a cool cellar keeps them so. " * 3
)
# Each value is (prefix, chunk). A chunk is about 50 tokens, and one is sent per frame.
REPLIES = {
    "paragraphs": ("", f"{MARKDOWN_PARAGRAPH}\n\n"),
    "one paragraph": ("", MARKDOWN_PARAGRAPH),
    "one list": ("", "- Roasting **slowly** keeps the `beans` sweet in a cool cellar.\n" * 3),
    "one table": (
        "| Bean | Roast | Kept |\n|-|-|-|\n",
        "| Bourbon | **slow** | in a cool cellar, 12 days |\n" * 3,
    ),
    "one code block": ("```python\n", 'beans = roast(cellar["cool"], slowly=True)  # Sweet.\n' * 4),
}


def time_code_and_files(user_client, model):
    rows = "".join(f"R{index % 7},{index}\n" for index in range(100_000))
    table = user_client.upload_file("tables/import", f"Region,Amount\n{rows}".encode()).json()["id"]
    pdf_data = build_pdf(
        *[[f"Line {index} of a long page about coffee. " * 2 for index in range(50)]] * 200
    )

    def time_code(text):
        return time_tool_call(user_client, model, "run_code", {"code": text})

    time_code("1")
    print_row(
        "run_code, grouping 100,000 rows",
        [time_code(GROUPING_CODE.format(table)) for _ in range(5)],
    )
    uploads = [
        time_request(lambda: attach_file(user_client.create_chat(), "Book.pdf", pdf_data))[0]
        for _ in range(5)
    ]
    print_row("Attaching a PDF of 200 pages", uploads)


def time_chat_load(page, user_client):
    from tests.bench.seeding import create_long_chat

    chat, load_seconds = create_long_chat(user_client, 1000), []
    for _ in range(21):
        page.goto(f"/chats/{chat.id}/")
        load_seconds.append(page.evaluate("performance.getEntries()[0].domComplete") / 1000)
    print_row("Opening a chat of 1,000 messages", load_seconds[1:])


def time_streaming(page, user_client, model, name):
    """Print the main thread's busy time per frame."""
    (prefix, chunk), gates = REPLIES[name], [Gate() for _ in range(400)]
    model.queue_steps(
        Completion(
            prefix, *(part for gate in gates for part in (gate, chunk)), final_gate := Gate()
        )
    )
    chat = user_client.create_chat()
    page.goto(f"/chats/{chat.id}/")
    page.evaluate("""() => {
        const shown = new MutationObserver(() => window.previews++);
        shown.observe(live, { subtree: true, childList: true, characterData: true });
        window.previews = 0;
    }""")
    (cdp_session := page.context.new_cdp_session(page)).send("Performance.enable")
    execution_id, samples = chat.send("Write a book."), []
    for gate in gates:
        gate.open()
        time.sleep(0.075)
        metrics = cdp_session.send("Performance.getMetrics")["metrics"]
        busy_seconds = next(
            metric["value"] for metric in metrics if metric["name"] == "TaskDuration"
        )
        samples.append((busy_seconds, page.evaluate("previews")))
    final_gate.open()
    chat.wait_for_execution(execution_id)
    for part, section_samples in {
        "first": samples[5:45],
        "middle": samples[180:220],
        "last": samples[-40:],
    }.items():
        # Several chunks can be rendered in one frame.
        frame_end_times = {
            preview_count: busy_seconds for busy_seconds, preview_count in section_samples
        }.values()
        print_row(
            f"A frame of {name}, {part} 2,000 tokens",
            [end_time - start_time for start_time, end_time in pairwise(frame_end_times)],
        )


def main():
    with start_bench_instance() as (user_client, model):
        print("| ms | p50 | p95 |\n| --- | --- | --- |")
        time_code_and_files(user_client, model)
        os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"
        with launch_chromium() as browser, open_browser_page(browser, user_client.site.url) as page:
            time_chat_load(log_in(page, user_client), user_client)
            for name in REPLIES:
                time_streaming(page, user_client, model, name)


if __name__ == "__main__":
    main()
