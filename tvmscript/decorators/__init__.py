"""The namespaces as running Python sees them: decorators that read their source, and members to call."""

from tvmscript.decorators.members import expose

__all__ = ["expose"]
