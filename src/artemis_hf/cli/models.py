"""The `import-official` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def import_official(
    checkpoint: Annotated[Path, Argument(help="SAT's best_model.pt, or M²'s NAME_best.pth.")],
    vocabulary: Annotated[Path, Option(help="Its vocabulary.pkl or vocab_NAME.pkl.")],
    emotion_encoder: Annotated[Path | None, Option(help="A grounded M²'s NAME_emo_best.pth.")] = None,
    out: Annotated[Path, Option(help="The model folder to write.")] = Path("runs/official"),
) -> None:
    """Convert a checkpoint of the ArtEmis authors into a speaker folder."""
    from artemis_hf import hub

    print(f"Saved the speaker in {hub.import_official(checkpoint, vocabulary, out, emotion_encoder=emotion_encoder)}.")
