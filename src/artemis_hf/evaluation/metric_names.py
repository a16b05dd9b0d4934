from artemis_hf.metrics.ngrams import choose_metrics as choose_metrics
