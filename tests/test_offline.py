"""With no network, a command finds out once, and says which model it lacks."""

import socket
import threading

import pytest
from huggingface_hub import close_session, constants
from transformers import PreTrainedModel

from artemis_hf.captioning import Speaker
from artemis_hf.classification import ImageClassifier
from artemis_hf.contrast.bias import FineEmotions
from artemis_hf.errors import InputError
from artemis_hf.features.encoders import load_encoder
from artemis_hf.metrics import alignment_statistics
from artemis_hf.metrics.fluency import TextModel
from artemis_hf.metrics.specificity import load_sentence_encoder
from artemis_hf.pretrained import model_file


@pytest.fixture(params=[b"", b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n"], ids=["hangs up", "answers 500"])
def dead_hub(request, monkeypatch):
    """A Hub that fails everyone. It gives the list of its callers."""
    calls = []

    def hang_up(server):
        while (connection := server.accept()[0]).recv(10_000) != b"stop":
            calls.append(connection)
            connection.sendall(request.param)
            connection.close()
        connection.close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        close_session()
        (thread := threading.Thread(target=hang_up, args=[server])).start()
        yield calls
        with socket.create_connection(server.getsockname()) as last:
            last.sendall(b"stop")
            thread.join()


def test_no_loader_retries(dead_hub):
    for load, name in [
        (Speaker.load, "nobody/speaker"),
        (lambda name: model_file(name, "training.json"), "nobody/record"),
        (load_encoder, "nobody/encoder"),
        (load_encoder, "timm/resnet18.a1_in1k"),
        (ImageClassifier.load, "nobody/classifier"),
        (FineEmotions, "nobody/goemotions"),
        (load_sentence_encoder, "nobody/sentences"),
        (lambda name: alignment_statistics(["a"], ["awe"], classifier=name), "nobody/judge"),
    ]:
        with pytest.raises(InputError, match=f"Cannot load the .* '{name}'.*(not answer|error 500).*while online"):
            load(name)
    assert 1 <= len(dead_hub) <= 2  # the answer is kept for some minutes, which may end meanwhile
    assert not constants.HF_HUB_OFFLINE


def test_no_loader_asks_for_kernels(tiny, monkeypatch):
    """transformers would look for them on the Hub, even for a model in a folder."""
    speaker, judge, asked = tiny.speaker("nn"), tiny.bert, []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda self, wanted, *_, **__: asked.append(wanted))
    Speaker.load(speaker)
    load_encoder(tiny.vit)
    TextModel(judge)
    assert asked == [False] * 3
