// Runs the AI SDK over the face of the provider package that is named, and prints the final text.
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [name, mode] = process.argv.slice(2);
const show = tool({ inputSchema: z.object({ page: z.number() }), execute: () => "on screen" });
const result = await (mode === "streamed" ? streamText : generateText)({
  model: { openai, anthropic }[name]("team"),
  prompt: "Show it",
  tools: { show },
  maxOutputTokens: 1000,
  stopWhen: stepCountIs(3),
});
console.log(await result.text);
