"""The error that stands for a user's mistake."""


class InputError(ValueError):
    """Bad input. The message is one line with the file, the cause and the fix; the CLI prints it as it is."""
