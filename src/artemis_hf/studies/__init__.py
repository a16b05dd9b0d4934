"""Collection studies on SQLite: tasks, leases, answers, review and export."""

from artemis_hf.studies.creation import start_labelling
from artemis_hf.studies.exports import export_study
from artemis_hf.studies.progress import study_status
from artemis_hf.studies.study import Assignment, Study

__all__ = ["Assignment", "Study", "export_study", "start_labelling", "study_status"]
