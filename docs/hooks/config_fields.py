"""Shows a transformers configuration's fields as its arguments, with their types and defaults."""

from typing import Any

import griffe


class ConfigFields(griffe.Extension):
    """A configuration becomes a dataclass only when it is imported, so its source has no `__init__` to read."""

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        if not any(each.callable_path == "huggingface_hub.dataclasses.strict" for each in cls.decorators):
            return
        fields = [
            griffe.Parameter(
                name, annotation=item.annotation, default=item.value, kind=griffe.ParameterKind.keyword_only
            )
            for name, item in cls.members.items()
            if isinstance(item, griffe.Attribute) and item.annotation and "instance-attribute" in item.labels
        ]
        own = griffe.Parameter("self", kind=griffe.ParameterKind.positional_or_keyword)
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(own, *fields)))
