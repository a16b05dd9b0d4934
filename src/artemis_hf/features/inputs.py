from artemis_hf.features.extraction import Features, ImageInputs  # noqa: F401
