"""Agent Skills: folders of instructions that a model reads when it needs them."""

import asyncio
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import yaml

from connectors.json import Json
from connectors.result import Result
from connectors.source import Caller
from connectors.tools.added import definition, hosted_tool
from connectors.tools.folders import files_in, folders_in, read_inside

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_MAX_LISTED = 100

READ_SKILL = definition(
    "read_skill",
    "Read the instructions of skills, or one of a skill's other files.",
    {
        "skills": {
            "type": "array",
            "items": {"type": "string"},
            "minItems": 1,
            "description": "The names of the skills.",
        },
        "file": "A path inside the skill's folder. Leave it out to get the instructions.",
    },
    optional=["file"],
)


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    folder: Path
    #: `SKILL.md`, in the letter case that it has on disk.
    main_file: str

    def read(self, file: str | None) -> str:
        """Raises `ValueError`."""
        if file:
            return read_inside(self.folder, file)
        _, body = _split(read_inside(self.folder, self.main_file))
        others = (path for path in files_in(self.folder) if path != self.main_file)
        if listed := ", ".join(islice(others, _MAX_LISTED)):
            return f"{body}\n\nOther files of this skill, to read with `file`: {listed}"
        return body


def load_skills(folder: Path, problems: list[str]) -> Iterator[Skill]:
    """A malformed skill is left out, and explained in `problems`."""
    try:
        names = folders_in(folder)
    except OSError as error:
        problems.append(f"`skills_dir` cannot be read: {error.strerror}.")
        return
    for name in names:
        try:
            yield _load(name, (folder / name).resolve())
        except (ValueError, OSError) as reason:
            problems.append(f"Skill `{name}` is left out: {reason}.")


class Skills:
    """The skills of one gateway."""

    def __init__(self, skills: Iterable[Skill]) -> None:
        self._skills = {skill.name: skill for skill in skills}
        self.folders = {name: str(skill.folder) for name, skill in self._skills.items()}
        self.tool = hosted_tool("skills", READ_SKILL, self._run)
        intro = "You have these skills. When one fits the task, first read it with `read_skill`."
        lines = (f"- {name}: {skill.description}" for name, skill in self._skills.items())
        self.instructions = "\n".join([intro, *lines])

    async def _run(self, arguments: Json, caller: Caller) -> Result:
        names = list(dict.fromkeys(arguments["skills"]))
        if unknown := [name for name in names if name not in self._skills]:
            known = ", ".join(islice(self._skills, _MAX_LISTED))
            return Result.error(f"There is no skill `{unknown[0]:.100}`. The skills are: {known}.")
        return await asyncio.to_thread(self._read, names, arguments.get("file"))

    def _read(self, names: list[str], file: str | None) -> Result:
        texts = []
        for name in names:
            try:
                text = self._skills[name].read(file)
            except ValueError as reason:
                return Result.error(f"In skill `{name}`, {reason}.")
            texts.append(text if len(names) == 1 else f"# Skill: {name}\n\n{text}")
        return Result.of("\n\n".join(texts))


def _load(name: str, folder: Path) -> Skill:
    main_file = min((n for n in os.listdir(folder) if n.lower() == "skill.md"), default="SKILL.md")
    head, _ = _split(read_inside(folder, main_file))
    try:
        # This loader reads every value as text, so `name: 2024` and `no` stay what they are.
        fields = yaml.load(head, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        problem = getattr(error, "problem", None) or "it cannot be read"
        fix = "put a value that holds `: ` in quotes"
        raise ValueError(f"its front matter is not valid YAML ({problem}); {fix}") from None
    fields = {key.lower(): value for key, value in fields.items()} if type(fields) is dict else {}
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise ValueError("its front matter needs a `description` that says when to use it")
    if str(fields.get("name", name)).lower() != name.lower():
        raise ValueError(f"its `name` is `{fields['name']}`; make it the same as its folder's")
    return Skill(name, " ".join(description.split()), folder, main_file)


def _split(text: str) -> tuple[str, str]:
    if not (match := _FRONT_MATTER.match(text)):
        raise ValueError("`SKILL.md` must begin with front matter between two `---` lines")
    return match[1], text[match.end() :].strip()
