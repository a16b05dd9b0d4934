"""The error that stands for a user's mistake."""


class InputError(ValueError):
    """A mistake in the input. Its message is one line with the cause and the fix, which the commands print as it is."""


def one_line(error: BaseException, limit: int = 200) -> str:
    """A library's message cut down to one sentence-like line, to be quoted in an `InputError`."""
    text = " ".join(str(error).split()) or type(error).__name__
    return f"{text[:limit]}..." if len(text) > limit else f"{text.rstrip('.')}."
