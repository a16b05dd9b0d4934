"""Tables, charts and pages, for `evaluate`, `analyze` and `reproduce`."""
