from artemis_hf.metrics.ngrams import MIN_DOCUMENTS as MIN_DOCUMENTS
