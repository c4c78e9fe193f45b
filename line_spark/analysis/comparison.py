"""Two versions side by side."""

from line_spark.analysis.embeddings import Embeddings
from line_spark.errors import InputError, redact


def named(model: Embeddings, against: Embeddings | None) -> dict[str, Embeddings]:
    """The one or two, each by a name that tells them apart."""
    if against is None:
        return {model.version.name: model}
    one, other = model.version, against.version
    if str(one.folder) == str(other.folder):
        raise InputError(f"Both versions are '{one.name}'. Name another one to compare it with.")
    if one.schema.type_column != other.schema.type_column:
        raise InputError(
            "Only one of the two versions has two sides or named types, so they cannot be compared."
        )
    other_name = redact(str(other.folder)) if other.name == one.name else other.name
    return {one.name: model, other_name: against}
