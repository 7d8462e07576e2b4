"""Lists the names that programs are written against. `python -m` prints them, for a release."""

import typing

import typer.main
from pydantic import BaseModel

from orchestration import Settings, build_definitions
from orchestration.api.app import create_app
from orchestration.cli import build_app

OWN_RULE = {"table": "sessions", "counts_from": "at", "period": "1d", "action": "delete"}


def surface():
    commands = _commands(typer.main.get_command(build_app()), "upkeep")
    return sorted({*commands, *_settings(Settings, "setting "), *_routes(), *_definitions()})


def _commands(command, path):
    yield f"command {path}"
    for parameter in command.params:
        yield from (f"flag {path} {name}" for name in parameter.opts if name.startswith("-"))
    for name, below in getattr(command, "commands", {}).items():
        yield from _commands(below, f"{path} {name}")


def _settings(model, prefix):
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key
        for section in _models_in(field.annotation):
            yield from _settings(section, f"{key}.")


def _models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from _models_in(inner)


def _routes():
    api = create_app(Settings(api_token="x" * 16)).openapi()
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            name = f"route {method.upper()} {path}"
            yield name
            yield from (f"{name} {each['name']}" for each in route.get("parameters", []))
            parts = {"takes": route.get("requestBody", {})} | {
                f"answers {status}": answer
                for status, answer in route["responses"].items()
                if status < "300"
            }
            for how, part in parts.items():
                schema = part.get("content", {}).get("application/json", {}).get("schema", {})
                yield from _fields(api, schema, f"{name} {how} ")


def _fields(api, schema, prefix):
    if reference := schema.get("$ref"):
        schema = api["components"]["schemas"][reference.rpartition("/")[2]]
    for name, inner in schema.get("properties", {}).items():
        yield prefix + name
        yield from _fields(api, inner.get("items", inner), f"{prefix}{name}.")


def _definitions():
    found = build_definitions(Settings(rules={"delete_sessions": OWN_RULE})).get_repository_def()
    yield from (f"schedule {each.name}" for each in found.schedule_defs)
    yield from (f"sensor {each.name}" for each in found.sensor_defs)
    yield from (f"asset {key.to_user_string()}" for key in found.asset_graph.get_all_asset_keys())
    yield from (f"check {key.to_user_string()}" for key in found.asset_graph.asset_check_keys)
    for job in found.get_all_jobs():
        if job.name != "__ASSET_JOB":
            yield f"job {job.name}"
            for op in job.graph.iterate_op_defs():
                options = getattr(op.config_schema.config_type, "fields", {})
                yield from (f"config {job.name} {op.name} {option}" for option in options)


if __name__ == "__main__":
    print("\n".join(surface()))
