"""LangGraph's prebuilt agent with its PostgreSQL checkpointer, inside the driver's process.

A library-level baseline: no HTTP server, no authentication and no WebSocket.
Supports w1 to w4 only. Option (--set): database=URL.
"""

import os
import uuid

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from tests.bench.product import Client, Product


async def echo(text: str) -> str:
    """Return the text."""
    return text


class LangGraph(Product):
    async def start(self):
        os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
        self.pid = os.getpid()
        connection = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        self.pool = AsyncConnectionPool(
            self.options["database"], min_size=10, kwargs=connection, open=False
        )
        await self.pool.open(wait=True)
        checkpointer = AsyncPostgresSaver(self.pool)
        await checkpointer.setup()
        model = ChatOpenAI(
            model="paced", base_url=self.model_url, api_key="none", streaming=True, max_retries=0
        )
        self.agent = create_agent(model, [echo], checkpointer=checkpointer)

    async def stop(self):
        await self.pool.close()

    async def create_client(self):
        return AgentClient(self.agent)


class AgentClient(Client):
    def __init__(self, agent):
        self.agent = agent

    async def start_thread(self):
        self.config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 100}

    async def run_turn(self, text):
        request = {"messages": [{"role": "user", "content": text}]}
        async for message, _ in self.agent.astream(request, self.config, stream_mode="messages"):
            if message.type == "AIMessageChunk" and message.content:
                self.on_text(message.content)
