import pytest

from fakes.serving import run_toolweave


def skill(name, body="Do it well."):
    return f"---\nname: {name}\ndescription: >\n  Use for\n  {name}.\n---\n{body}\n"


@pytest.fixture
def skills(write_files, tmp_path):
    write_files(
        {
            "skills/refunds/SKILL.md": skill("refunds", "Ask for the order id."),
            "skills/refunds/notes/policy.md": "Thirty days.",
            "skills/refunds/logo.png": b"\x89PNG\0",
            "skills/tone/SKILL.md": skill("tone"),
            "skills/refunds-secret/SKILL.md": skill("refunds-secret", "CANARY"),
            "secret.txt": "CANARY",
        }
    )
    return tmp_path / "skills"


def test_listed_skills_join_the_prompt_and_are_read_on_demand(start, provider, skills, run_tool):
    proxy = start({"skills": ["refunds", "t*"]}, skills_dir="skills")

    both = run_tool(proxy, "read_skill", {"skills": ["refunds", "tone"]})
    file = run_tool(proxy, "read_skill", {"skills": ["refunds"], "file": "./notes/policy.md"})

    assert provider.messages[0]["content"].endswith(
        "`read_skill`.\n- refunds: Use for refunds.\n- tone: Use for tone."
    )
    assert both == (
        "# Skill: refunds\n\nAsk for the order id.\n\n"
        "Other files of this skill, to read with `file`: logo.png, notes/policy.md\n\n"
        "# Skill: tone\n\nDo it well."
    )
    assert file == "Thirty days."


def test_no_path_or_link_leads_outside(start, skills, run_tool, tmp_path):
    (skills / "refunds/link").symlink_to(tmp_path / "secret.txt")
    (skills / "refunds/up").symlink_to(tmp_path)
    (skills / "refunds/loop").symlink_to("loop")
    proxy = start({"skills": ["refunds"], "shell": {}}, skills_dir="skills")
    paths = ["../../secret.txt", "../refunds-secret/SKILL.md", str(tmp_path / "secret.txt")]
    paths += ["link", "up/secret.txt", "loop/../link", "loop/../../../secret.txt"]

    for path in [*paths, "loop", "notes", "a\0b", "x" * 5000, "logo.png"]:
        result = run_tool(proxy, "read_skill", {"skills": ["refunds"], "file": path})
        assert result.startswith("Error: In skill `refunds`, ") and len(result) < 300
    command = f"cd /skills/refunds; cat {' '.join(paths)}; grep -r CANAR /skills; ls up/"
    result = run_tool(proxy, "shell", {"command": command})
    assert "CANARY" not in result and "toolweave.yaml" not in result


@pytest.mark.parametrize("name", ["nope", "refunds-secret", "../skills/tone"])
def test_a_skill_that_is_not_listed_is_unknown(start, skills, run_tool, name):
    proxy = start({"skills": ["refunds"]}, skills_dir="skills")

    result = run_tool(proxy, "read_skill", {"skills": [name]})

    assert result == f"Error: There is no skill `{name}`. The skills are: refunds."


def test_the_shell_reads_skills_and_cannot_change_them(start, skills, run_tool):
    keys = {"all": {"key": "a"}, "less": {"key": "b", "deny_tools": ["read_skill"]}}
    proxy = start({"skills": ["refunds", "tone"], "shell": {}}, skills_dir="skills", keys=keys)

    def bash(command, key="a"):
        return run_tool(proxy, "shell", {"command": command}, key)

    assert bash("ls /skills") == "refunds\ntone\n"
    assert bash("grep -r Thirty /skills") == "/skills/refunds/notes/policy.md:Thirty days.\n"
    assert "read-only" in bash("echo x > /skills/tone/SKILL.md")
    assert (skills / "tone/SKILL.md").read_text() == skill("tone")
    assert "No such file" in bash("ls /skills", key="b")


def test_a_key_without_read_skill_hears_of_no_skill(start, provider, skills):
    keys = {"app": {"key": "k", "deny_tools": ["read_skill"]}}
    proxy = start({"skills": ["*"]}, skills_dir="skills", keys=keys)
    provider.will("Hi.")

    proxy.chat(key="k")

    assert [message["role"] for message in provider.messages] == ["user"]
    assert provider.tool_names == []


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("SKILL.md", "\ufeff" + skill("a").replace("\n", "\r\n")),
        ("skill.md", skill("a")),
        ("SKILL.md", "\n" + skill("a").replace("---", "--- ").replace("name", "Name")),
    ],
    ids=["BOM and CRLF", "lower case", "stray spaces"],
)
def test_a_skill_as_people_save_it(start, provider, write_files, run_tool, file, text):
    write_files({f"skills/a/{file}": text})
    proxy = start({"skills": ["a"]}, skills_dir="skills")

    assert run_tool(proxy, "read_skill", {"skills": ["a"]}) == "Do it well."
    assert provider.messages[0]["content"].endswith("\n- a: Use for a.")


def test_malformed_skills_are_reported_and_harm_no_other(start, write_files, run_tool, tmp_path):
    faults = {
        "bare": ("Just text.", "must begin with front matter"),
        "colon": ("---\ndescription: Use: always\n---\n", "not valid YAML"),
        "silent": ("---\nname: silent\n---\n", "needs a `description`"),
        "listy": ("---\n- a\n---\n", "needs a `description`"),
        "other": (skill("another"), "the same as its folder's"),
        "wide": (skill("wide").encode("utf-16"), "save it as UTF-8"),
    }
    write_files({f"skills/{name}/SKILL.md": text for name, (text, _) in faults.items()})
    write_files({"skills/good/SKILL.md": skill("good"), "skills/empty/README": ""})
    proxy = start({"skills": ["*"]}, skills_dir="skills")

    check = run_toolweave("check", "--config", proxy.config_path)

    assert run_tool(proxy, "read_skill", {"skills": ["good"]}) == "Do it well."
    assert check.returncode == 1
    for name, (_, reason) in (faults | {"empty": ("", "no file `SKILL.md`")}).items():
        assert any(f"`{name}`" in line and reason in line for line in check.stdout.splitlines())
