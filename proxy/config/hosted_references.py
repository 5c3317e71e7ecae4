"""Checks that the names in the settings of hosted tools lead somewhere."""

from collections.abc import Iterator

from connectors.tools.folders import folders_in
from proxy.config.references import dangling, provider_of
from proxy.config.schema import Config


def broken_hosted_references(config: Config) -> Iterator[tuple[str, str]]:
    for field, model in config.models():
        yield from dangling(field, "provider", [provider_of(model)], config.providers)
    try:
        skills = folders_in(config.resolve(config.skills_dir)) if config.skills_dir else None
    except OSError as error:
        yield "skills_dir", f"cannot be read ({error.strerror}); name the folder of the skills"
        return
    for name, gateway in config.gateways.items():
        place = f"gateways.{name}"
        if skills is not None:
            yield from dangling(f"{place}.skills", "skill", gateway.skills, skills, True)
        elif gateway.skills:
            yield f"{place}.skills", "there is no `skills_dir`; add it at the top level"
        for field in ("builtin_tools", "allow_builtin_tools"):
            if "WebSearch" in getattr(gateway, field) and not (
                gateway.web_search or config.web_search
            ):
                yield f"{place}.{field}", "`WebSearch` needs a service; name one under `web_search`"
