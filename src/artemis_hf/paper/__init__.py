"""The paper's tables and figures, from our evaluations, beside the published ones."""
