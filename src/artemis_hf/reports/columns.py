from artemis_hf.reports import HEADLINE, JUDGED, LABELS, NOT_COUNTED, OVERLAP, format_score, present, score_lines

__all__ = ["HEADLINE", "JUDGED", "LABELS", "NOT_COUNTED", "OVERLAP", "format_score", "present", "score_lines"]
