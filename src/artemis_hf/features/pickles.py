from artemis_hf.features.region_files import read_pickle  # noqa: F401
