"""Languages as people name them (`zh`, `zh_CN`, `zho`, `Chinese`), and what a text's script tells of its language."""

from collections.abc import Iterable, Sequence
from functools import cache

import regex

from artemis_hf.errors import InputError

_OTHER_SCRIPT = regex.compile(r"[\p{L}--[\p{Latin}\p{Common}]]", regex.V1)


@cache
def language_code(language: str) -> str:
    """The shortest code, in lower case and with any region: `zh-cn`. A name that has none stays as it is."""
    from babel import Locale
    from babel.core import get_global

    text = language.strip().lower()
    codes = {name.lower(): code for code, name in Locale("en").languages.items()}
    primary, *region = codes.get(text, text).lower().replace("_", "-").split("-")
    return "-".join([get_global("language_aliases").get(primary, primary).lower().replace("_", "-"), *region])


def same_language(first: str, second: str) -> bool:
    """`zh` is `zh-CN` and `zh-TW`, but those two are not each other."""
    parts = (language_code(language).split("-") for language in (first, second))
    return all(one == other for one, other in zip(*parts, strict=False))


def select_language(wanted: str, present: Iterable[str], source: object) -> list[str]:
    """The spellings of the wanted language among those that `source` has."""
    present = sorted(set(present))
    if chosen := [language for language in present if same_language(language, wanted)]:
        return chosen
    raise InputError(f"{source} has no captions in {wanted!r}. Choose a --language from: {', '.join(present)}.")


def is_english(texts: Sequence[str], language: str | None = None) -> bool:
    """With no language given, text counts as English unless most captions have letters of another script."""
    if language:
        return same_language(language, "en")
    return 2 * sum(not text.isascii() and has_other_script(text) for text in texts) <= len(texts)


def has_other_script(text: str) -> bool:
    """Whether any letter is not Latin."""
    return _OTHER_SCRIPT.search(text) is not None
