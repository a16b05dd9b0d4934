from .modeling_planner import prompt  # noqa: F401
