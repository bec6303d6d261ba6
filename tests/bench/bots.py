"""Times delegation and consultation on a real `onnie up`."""

import time

from tests.bench.site import print_row, start_bench_instance
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion

ROUND_COUNT = 40
QUEUED_TASK_COUNT = 1000


class TimingModel:
    """Records each request's arrival time. A Task's reply takes `task_seconds`."""

    def __init__(self, model):
        self.arrival_times, self.steps, self.task_seconds = [], [], 0
        model.default_handler = self.handle_request

    def handle_request(self, request):
        self.arrival_times.append(time.perf_counter())
        if "unattended" in request["messages"][1]["content"]:
            time.sleep(self.task_seconds)
        elif self.steps:
            return self.steps.pop(0)
        return Completion("OK")


def time_assignments(user_client, timing_model, bot):
    for _ in range(ROUND_COUNT):
        task = user_client.create("tasks", title="Timed")
        time.sleep(0.05)
        timing_model.arrival_times.clear()
        started_at = time.perf_counter()
        user_client.update(task, assignee_bot_id=bot.id)
        wait_for(lambda task=task: user_client.read(task)["status"] == "done")
        yield timing_model.arrival_times[0] - started_at


def time_tool_steps(user_client, timing_model, call):
    """Yield the seconds from the request that returns `call` to the one with its result."""
    for _ in range(ROUND_COUNT):
        timing_model.arrival_times.clear()
        timing_model.steps = [Completion(calls=[call])]
        chat = user_client.create_chat()
        with chat.open_socket() as socket:
            chat.send("Go")
            socket.read_until("execution_end")
        yield timing_model.arrival_times[-1] - timing_model.arrival_times[0]


def time_first_tokens(user_client):
    chat = user_client.create_chat()
    with chat.open_socket() as socket:
        for _ in range(ROUND_COUNT):
            started_at = time.perf_counter()
            chat.send("Hi")
            socket.read_until("delta")
            yield time.perf_counter() - started_at
            socket.read_until("execution_end")
            time.sleep(0.05)


def run_benchmark(user_client, model):
    timing_model = TimingModel(model)
    bot = user_client.create("bots", name="Clerk", accept_delegated_work=True)
    print("| ms | p50 | p95 |\n| --- | --- | --- |")
    print_row(
        "Assignment to first model request", list(time_assignments(user_client, timing_model, bot))
    )
    plan_call = Call("update_plan", {"steps": []})
    consultation_call = Call("consult_bot", {"bot_id": bot.id, "question": "Where?"})
    print_row(
        "A step with a plain tool call", list(time_tool_steps(user_client, timing_model, plan_call))
    )
    print_row(
        "A step with a consultation",
        list(time_tool_steps(user_client, timing_model, consultation_call)),
    )
    print_row("A chat's first token, idle", list(time_first_tokens(user_client)))
    for timing_model.task_seconds in (2, 0):
        ids = [
            user_client.create("tasks", title="Queued").id for _ in range(QUEUED_TASK_COUNT + 500)
        ]
        for start_index in range(0, len(ids), 500):
            fields = {"task_ids": ids[start_index : start_index + 500], "assignee_bot_id": bot.id}
            user_client.post(
                f"{user_client.workspace_path}/tasks/assign/", **fields
            ).raise_for_status()
        samples_seconds = list(time_first_tokens(user_client))
        [(queued_count,)] = user_client.run_sql(
            "SELECT count(*) FROM engine_task_runs WHERE state = 'queued'"
        )
        print_row(
            f"The same, {queued_count:,} Tasks still queued, {timing_model.task_seconds} s a reply",
            samples_seconds,
        )
        user_client.run_sql(
            "UPDATE engine_task_runs SET state = 'ended' WHERE state = 'queued' RETURNING 1"
        )


if __name__ == "__main__":
    with start_bench_instance() as client_and_model:
        run_benchmark(*client_and_model)
