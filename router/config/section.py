"""What all parts of the configuration have in common."""

from pydantic import BaseModel, BeforeValidator, ConfigDict

# Lets a list of one be written without its brackets: Annotated[tuple[str, ...], OneOrMore].
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Section(BaseModel):
    """Validated once, then never changed. An unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
