import pytest
import sacrebleu

from artemis_hf.metrics import MangledTextWarning, ngram_statistics

SAID = [
    "傍晚的谷仓非常安静，有 3.5 只 Cat。",
    "El cielo rojo, sobre el mar, da miedo.",
    "السماء الحمراء فوق البحر تخيفني، جدا",
]
WANTED = [
    ["傍晚的谷仓很安静，有 3.5 只 cat。", "我想在谷仓旁边休息。"],
    ["¡El cielo rojo, sobre el mar, asusta!", "Da miedo."],
    ["السماء الحمراء فوق البحر جميلة، جدا", "بحر هادئ"],
]


@pytest.mark.filterwarnings("ignore::artemis_hf.metrics.MangledTextWarning")
@pytest.mark.parametrize("tokenizer", ["zh", "char", "intl", "13a", "none"])
def test_bleu_equals_sacrebleus(tokenizer):
    expected = sacrebleu.corpus_bleu(SAID, list(zip(*WANTED, strict=True)), tokenize=tokenizer).score / 100
    assert expected > 0.2
    assert ngram_statistics(SAID, WANTED, ["bleu"], tokenizer=tokenizer).scores()["bleu_4"] == pytest.approx(expected)


def test_text_that_would_be_mangled_gets_a_warning():
    with pytest.warns(MangledTextWarning, match="no spaces"):
        ngram_statistics(SAID, WANTED, ["bleu"])


@pytest.mark.filterwarnings("error")
def test_segmented_text_and_emoji_get_none_and_a_string_is_one_reference():
    said = ["傍晚 的 谷仓 安静", "I love it ❤️😀 café"]
    assert ngram_statistics(said, said, ["rouge_l"]).scores()["rouge_l"] == 1
