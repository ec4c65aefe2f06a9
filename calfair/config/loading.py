"""Load a monitor from YAML, or give one message that says what is wrong."""

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from calfair.config.monitor import Monitor
from calfair.errors import ConfigError


class _TextLoader(yaml.CBaseLoader):
    """Keeps every scalar as text for pydantic to convert: YAML 1.1 reads Norway, `NO`, as false."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"`{key.value}` is set twice", key.start_mark
                )
            seen.add(str(key.value))
        node.value = [(key, value) for key, value in node.value if not _is_unset(value)]
        return super().construct_mapping(node, deep)


def _is_unset(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def parse_yaml(text: str | bytes, name: str | Path) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        problem = re.sub(r'in "<\w+ string>",', "at", " ".join(str(error).split()))
        raise ConfigError(f"{name} is not valid YAML: {problem}") from None


def load_monitor(path: str | Path) -> Monitor:
    file = Path(path).absolute()
    try:
        given = parse_yaml(file.read_bytes(), path)
        monitor = Monitor.model_validate(given, context={"folder": file.parent})
    except OSError as error:
        raise ConfigError(f"Cannot read the monitor file {path}: {error.strerror}.") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {_describe(error)}") from None
    monitor._file = file
    return monitor


def _describe(error: ValidationError) -> str:
    """Pydantic's own text echoes the input, which may hold a secret."""
    lines = []
    for problem in error.errors():
        where = ".".join(str(part) for part in problem["loc"])
        what = re.sub("^Value error, ", "", problem["msg"])
        if problem["type"] == "missing":
            what = "is required."
        elif problem["type"] == "model_type":
            what = "should hold `key: value` lines."
        lines.append(f"`{where}`: {what}" if where else what)
    return "\n  ".join(lines)
