"""The public interface as data. `python -m tests.support.interface` prints it, for tests/stored."""

import inspect
import json
from typing import get_args

import msgspec

import sdkverify
from sdkverify import results
from sdkverify.cli.commands import cli
from sdkverify.policy.rules import Rules
from sdkverify.report import json_schema, render


def _arguments(function):
    def describe(position, parameter):
        place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else position
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        return {"place": place, "default": "a function" if callable(parameter.default) else default}

    parameters = inspect.signature(function).parameters.values()
    return {each.name: describe(position, each) for position, each in enumerate(parameters)}


def _fields(result):
    """A result's fields are promised by name. Their order is not."""
    return {name: {"default": each["default"]} for name, each in _arguments(result).items()}


def _flags(command):
    def describe(option):
        return {
            "takes a value": not getattr(option, "is_flag", False),
            "repeats": option.multiple,
            "required": option.required,
            "choices": dict.fromkeys(getattr(option.type, "choices", ()), True),
        }

    return {flag: describe(option) for option in command.params for flag in option.opts}


def _rule_keys(table):
    keys = {}
    for field in msgspec.structs.fields(table):
        inner = [field.type, *get_args(field.type)]
        tables = [t for t in inner if isinstance(t, type) and issubclass(t, msgspec.Struct)]
        keys[field.name] = _rule_keys(tables[0]) if tables else {}
    return keys


def interface():
    functions = [getattr(sdkverify, name) for name in sdkverify.__all__] + [render, json_schema]
    classes = [
        c for c in vars(results).values() if getattr(c, "__module__", "") == results.__name__
    ]
    return {
        "functions": {f.__name__: _arguments(f) for f in functions if inspect.isfunction(f)},
        "classes": {each.__name__: _fields(each) for each in classes},
        "flags": {name: _flags(command) for name, command in cli.commands.items()},
        "checks": {info.check: {} for info in sdkverify.explain().checks},
        "rules": _rule_keys(Rules),
        "json": {name: found["properties"] for name, found in json_schema()["$defs"].items()},
    }


if __name__ == "__main__":
    print(json.dumps(interface(), indent=1, sort_keys=True))
