"""The `audit` section of the configuration."""

from typing import Annotated

from pydantic import Field

from connectors.settings import Settings


class AuditSettings(Settings):
    #: Whether a call's row holds its arguments, which may be personal data.
    arguments: bool = False
    days: Annotated[float, Field(gt=0, le=36_500)] = 30
