// Usage: CLIENT BASE_URL streamed|unstreamed. Asks two questions, and prints the answers.
// Each client is used as its own documentation shows, with nothing changed but the base URL.

import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

const [client, baseURL, mode] = process.argv.slice(2);
const stream = mode === "streamed";
const description = "The weather in a city.";
const getWeather = ({ city }) => `Rain in ${city}`;

// Each takes the messages so far, and gives the answer and the messages after it.
const clients = {
  async openai_node(messages) {
    const parameters = { type: "object", properties: { city: { type: "string" } } };
    const weather = { name: "get_weather", description, parameters, parse: JSON.parse };
    const tools = [{ type: "function", function: { ...weather, function: getWeather } }];
    const { completions } = new OpenAI({ baseURL, apiKey: "unused" }).chat;
    const runner = completions.runTools({ model: "team", messages, tools, stream });
    return [await runner.finalContent(), runner.messages];
  },

  async vercel_ai(messages) {
    const inputSchema = z.object({ city: z.string() });
    const result = await (stream ? streamText : generateText)({
      model: createOpenAI({ baseURL, apiKey: "unused" }).chat("team"),
      messages,
      tools: { get_weather: tool({ description, inputSchema, execute: getWeather }) },
      stopWhen: stepCountIs(5),
    });
    return [await result.text, [...messages, ...(await result.response).messages]];
  },
};

const answers = [];
let history = [];
for (const content of ["Where is order 7, and will it rain here?", "When did it ship?"]) {
  const [answer, messages] = await clients[client]([...history, { role: "user", content }]);
  answers.push(answer);
  history = messages;
}
console.log(JSON.stringify(answers));
