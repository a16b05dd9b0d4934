from artemis_hf.evaluation.scorer import caption_eval_set, score_on_validation, validation_cider

__all__ = ["caption_eval_set", "score_on_validation", "validation_cider"]
