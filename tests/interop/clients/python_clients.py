"""Usage: CLIENT BASE_URL streamed|unstreamed. Asks two questions, and prints the answers.

Each client is used as its own documentation shows, with nothing changed but the base URL.
"""

import asyncio
import json
import sys

QUESTIONS = ["Where is order 7, and will it rain here?", "When did it ship?"]


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"


async def openai_python(url, stream):
    from openai import OpenAI

    completions = OpenAI(base_url=url, api_key="unused").chat.completions
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tool = {"type": "function", "function": {"name": "get_weather", "parameters": parameters}}
    messages = []

    def ask():
        if not stream:
            return completions.create(model="team", messages=messages, tools=[tool])
        with completions.stream(model="team", messages=messages, tools=[tool]) as events:
            return events.get_final_completion()

    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        while (message := ask().choices[0].message).tool_calls:
            messages.append(message)
            for call in message.tool_calls:
                result = get_weather(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        messages.append(message)
        yield message.content


async def openai_agents(url, stream):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)  # Traces would go to OpenAI.
    model = agents.OpenAIChatCompletionsModel("team", AsyncOpenAI(base_url=url, api_key="unused"))
    agent = agents.Agent(name="helper", model=model, tools=[agents.function_tool(get_weather)])
    history = []
    for question in QUESTIONS:
        history.append({"role": "user", "content": question})
        if stream:
            result = agents.Runner.run_streamed(agent, history)
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(agent, history)
        history = result.to_input_list()
        yield result.final_output


async def langchain(url, stream):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="team", base_url=url, api_key="unused", streaming=stream)
    agent = create_agent(model, [get_weather])
    history = []
    for question in QUESTIONS:
        history = agent.invoke({"messages": [*history, ("user", question)]})["messages"]
        yield history[-1].text


async def pydantic_ai(url, stream):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("team", provider=OpenAIProvider(base_url=url, api_key="unused"))
    agent = Agent(model, tools=[get_weather])

    async def read(_, events):
        async for _ in events:
            pass

    history = []
    for question in QUESTIONS:
        handler = read if stream else None
        result = await agent.run(question, message_history=history, event_stream_handler=handler)
        history = result.all_messages()
        yield result.output


async def main(client, url, mode):
    print(json.dumps([answer async for answer in globals()[client](url, mode == "streamed")]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
