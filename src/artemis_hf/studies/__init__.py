"""Collection studies on SQLite: tasks, answers, workers and their links, quality flags, review and export."""

from artemis_hf.studies.controls import add_checks, back_up_study, configure_study, start_labelling
from artemis_hf.studies.exports import export_pay, export_study
from artemis_hf.studies.progress import study_status
from artemis_hf.studies.study import Assignment, Study
from artemis_hf.studies.visits import create_link, list_links, revoke_link
from artemis_hf.studies.workers import block_worker, erase_worker, list_workers

__all__ = [
    "Assignment",
    "Study",
    "add_checks",
    "back_up_study",
    "block_worker",
    "configure_study",
    "create_link",
    "erase_worker",
    "export_pay",
    "export_study",
    "list_links",
    "list_workers",
    "revoke_link",
    "start_labelling",
    "study_status",
]
