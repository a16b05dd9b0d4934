"""The rows that show what a score is worth."""

from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import FEELINGS
from artemis_hf.evaluation.fixed_sentence import best_fixed_sentence
from artemis_hf.evaluation.panel import Panel
from artemis_hf.evaluation.protocols import PROTOCOLS, Task, build_task
from artemis_hf.evaluation.scoring import Result


def score_controls(data: PreparedDataset, task: Task, panel: Panel, notes: list[str]) -> list[Result]:
    controls = []
    if {"train", "validation"} <= set(data.splits("full")):
        validation = build_task(data, PROTOCOLS["default"], None, "validation")
        sentence = best_fixed_sentence(data.rows("full", "train")["utterance"].to_pylist(), validation.items)
        controls.append(panel.score("fixed sentence", task, [sentence] * len(task.items), "none"))
    else:
        notes.append("There is no fixed-sentence control: it needs a train and a validation split.")
    if "emotional_alignment" in panel.judges:  # shows how little it takes to have an emotion heard
        sentences = [f"This makes me feel {FEELINGS[item.emotion]}." for item in task.items]
        controls.append(panel.score("nine emotion sentences", task, sentences, task.protocol.emotion_source))
    annotator_task, captions = task.by_annotator()
    if captions:
        controls.append(panel.score("one annotator", annotator_task, captions, "annotated"))
    else:
        notes.append("There is no annotator control: it needs paintings with several captions.")
    return controls
