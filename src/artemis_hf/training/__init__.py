"""Recipes, batching, the Accelerate loop, objectives and checkpoints. `artemis_hf.workflows.train` runs them."""
