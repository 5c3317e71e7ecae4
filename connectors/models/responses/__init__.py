"""OpenAI's Responses API: its forms, which the Responses face shares, and its provider."""
