"""The `demo` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from artemis_hf.cli.options import TrustRemoteCode


def demo(
    model: Annotated[list[str] | None, Option(help="A speaker. Repeatable. By default those in runs.")] = None,
    dataset: Annotated[
        Path | None, Option(help="A prepared folder, or a folder of images. By default artemis_v2, if it exists.")
    ] = None,
    index: Annotated[Path | None, Option(help="A folder made by `index`. Without one, the demo makes its own.")] = None,
    classifier: Annotated[
        str | None, Option(help="Predicts emotions. By default runs/image-emotion if it exists, else SigLIP2.")
    ] = None,
    vlm: Annotated[str | None, Option(help="The chat model for when no speaker fits. By default SmolVLM.")] = None,
    host: Annotated[str, Option(help="Whoever can reach this address can read the gallery.")] = "127.0.0.1",
    port: Annotated[int | None, Option(min=1, max=65535, help="By default the first free one from 7860.")] = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Serve the demo: each picture with its explanations and its opposites."""
    from artemis_hf.app import serve_demo
    from artemis_hf.captioning.vlm.processing import DEFAULT_VLM

    serve_demo(
        model,
        dataset=dataset,
        index=index,
        classifier=classifier,
        vlm=vlm or DEFAULT_VLM,
        host=host,
        port=port,
        trust_remote_code=trust_remote_code,
    )
