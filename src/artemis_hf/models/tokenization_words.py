"""The word-level tokenizer: how text is cut into words, and which words a speaker knows."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

SPECIAL_TOKENS = {"pad_token": "<pad>", "bos_token": "<sos>", "eos_token": "<eos>", "unk_token": "<unk>"}

_NORMALIZER = normalizers.Sequence(
    [normalizers.Replace(Regex("[\u2018\u2019\u00b4`]"), "'"), normalizers.NFKC(), normalizers.Lowercase()]
)
# Words without punctuation. "don't" stays whole; a possessive is its own word, so that every noun can take one.
# Scripts that put no spaces between words go character by character, and Chinese keeps the commas between clauses.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\x{30FC}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}&&[^{_UNSPACED}\x{{FE0F}}]]"
_CHARACTER = rf"[{_UNSPACED}&&[^\p{{P}}]][{_UNSPACED}&&\p{{M}}]*|(?<=\p{{Han}}),(?=\s*\p{{Han}})"
_WORD = rf"(?<={_LETTER})'s\b|{_CHARACTER}|{_LETTER}+(?:'(?!s\b){_LETTER}+)*"
_SPLITTER = pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True)
_JOINER = decoders.Sequence(
    [
        decoders.WordPiece(cleanup=True),  # joins words with spaces, and "'s" without one
        decoders.Fuse(),
        decoders.Replace(Regex(r"(?<=\p{Han}), ?"), "\uff0c"),
        decoders.Replace(Regex(f"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])"), ""),
        decoders.Replace("\u0e4d\u0e32", "\u0e33"),  # a Thai and a Lao vowel that NFKC takes apart
        decoders.Replace("\u0ecd\u0eb2", "\u0eb3"),
    ]
)


def split_words(text: str) -> list[str]:
    return [word for word, _ in _SPLITTER.pre_tokenize_str(_NORMALIZER.normalize_str(text))]


def frequent_words(captions: Iterable[str], min_count: int) -> list[str]:
    """In the order in which they first appear."""
    counts = Counter(word for caption in captions for word in split_words(caption))
    return [word for word, count in counts.items() if count >= min_count]


def build_tokenizer(words: Sequence[str]) -> PreTrainedTokenizerFast:
    """A tokenizer whose ids follow `words`. Special tokens that `words` lacks come first."""
    specials = [token for token in SPECIAL_TOKENS.values() if token not in words]
    ids = {word: index for index, word in enumerate([*specials, *words])}
    backend = Tokenizer(models.WordLevel(ids, unk_token="<unk>"))
    backend.normalizer = _NORMALIZER
    backend.pre_tokenizer = _SPLITTER
    backend.post_processor = processors.TemplateProcessing(
        single="<sos> $A <eos>", special_tokens=[("<sos>", ids["<sos>"]), ("<eos>", ids["<eos>"])]
    )
    backend.decoder = _JOINER
    # A caption that reads "<eos>" is text like any other.
    return PreTrainedTokenizerFast(tokenizer_object=backend, split_special_tokens=True, **SPECIAL_TOKENS)


def extend_tokenizer(tokenizer: PreTrainedTokenizerFast, words: Sequence[str]) -> PreTrainedTokenizerFast:
    """Known words keep their ids."""
    known = tokenizer.get_vocab()
    return build_tokenizer([*sorted(known, key=known.__getitem__), *(word for word in words if word not in known)])
