"""The one exception that entry points show as a message instead of a stack trace."""


class InputError(ValueError):
    """A mistake that the user can put right. The text names the file or key, and the remedy."""
