"""Recipes, batches, objectives, and one lifecycle for every run. `artemis_hf.workflows.train` starts a speaker's."""
