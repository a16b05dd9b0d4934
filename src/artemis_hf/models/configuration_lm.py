from .configuration_speaker import LmConfig  # noqa: F401
