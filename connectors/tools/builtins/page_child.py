"""Turns one web page into Markdown, inside a sandbox child."""

import re

from html_to_markdown import ConversionOptions, convert

from connectors.json import Json
from connectors.tools.sandbox_child import serve


def run(job: Json) -> Json:
    options = ConversionOptions(
        base_url=job["url"], compact_tables=True, inline_data_media="alt_text_only"
    )
    markdown = convert(job["html"], options).content or ""
    # Of the page's metadata, only the title is worth a model's tokens.
    if head := re.match(r"---\n(.*?\n)---\n+", markdown, re.DOTALL):
        markdown = "".join(re.findall(r"(?m)^title: .*\n", head[1])) + "\n" + markdown[head.end() :]
    return {"markdown": markdown.strip()}


if __name__ == "__main__":
    serve(run)
