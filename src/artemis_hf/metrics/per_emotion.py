from artemis_hf.metrics.ngrams import mean_of_present as mean_of_present
