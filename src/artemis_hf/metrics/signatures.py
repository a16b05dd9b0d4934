"""The line that says how a score was made, so that only like is compared with like."""

from artemis_hf import __version__


def signature(**fields: str) -> str:
    """`key:value|...|version:<package version>`, with the fields in the order given."""
    return "|".join(f"{key}:{value}" for key, value in (fields | {"version": __version__}).items())
