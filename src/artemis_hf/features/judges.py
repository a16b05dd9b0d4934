from artemis_hf.metrics.fluency import TextModel as TextModel
