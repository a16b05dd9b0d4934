from artemis_hf.reports.pages import write_scores, write_table

write_csv = write_scores
__all__ = ["write_csv", "write_table"]
