"""What a user changed in a config, by option or by overlay. MONAI itself accepts any key, used or not."""

import gc
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from monai.bundle import ConfigExpression, ConfigParser, ConfigWorkflow, ReferenceResolver

from delineo.core.errors import InputError, validate_choice
from delineo.core.paths import CONFIGS

type ItemId = tuple[str, ...]

_IDS_READ_BY_MONAI = ("_meta_", "bundle_root", "displayable_configs", "imports", "save_execute_config")


def _split_id(text: str) -> ItemId:
    return tuple(ReferenceResolver.split_id(text))


def _is_within(item_id: ItemId, ancestor: ItemId) -> bool:
    return item_id[: len(ancestor)] == ancestor


def _overlaps_any(item_id: ItemId, other_ids: Collection[ItemId]) -> bool:
    return any(_is_within(item_id, other) or _is_within(other, item_id) for other in other_ids)


def _find_changes(value: Any, default: Any, item_id: ItemId = ()) -> Iterator[ItemId]:
    """The ids at which `value` differs from `default`. A component that lost an argument is one change."""
    if isinstance(value, dict) and isinstance(default, dict) and (not item_id or default.keys() <= value.keys()):
        for key, item in value.items():
            yield from _find_changes(item, default[key], (*item_id, key)) if key in default else [(*item_id, key)]
    elif isinstance(value, list) and isinstance(default, list) and len(value) == len(default):
        for index, pair in enumerate(zip(value, default, strict=True)):
            yield from _find_changes(*pair, (*item_id, str(index)))
    elif type(value) is not type(default) or value != default:
        yield item_id


class Overrides:
    """The differences between the running workflow's config and the file `name` in `directory`.

    MONAI gives a config no reference to its workflow. `resolved_items`, which an expression reads as `__local_refs`,
    identifies it among the live ones. A bare `ConfigParser` has no workflow, and so no overrides.

    Raises:
        InputError: if an override has no effect.
    """

    def __init__(self, name: str, resolved_items: Mapping[str, Any], directory: Path | str = CONFIGS) -> None:
        self.workflow: Any = find_workflow(resolved_items)
        self.defaults = ConfigParser(ConfigParser.load_config_file(Path(directory, name)))
        self.defaults.resolve_macro_and_relative_ids()
        self.changed_ids = list(_find_changes(self.parser.get(), self.defaults.get())) if self.workflow else []
        for item_id in self.changed_ids:
            self._validate_effect(item_id)

    @property
    def parser(self) -> ConfigParser:
        return self.workflow.parser

    def select_changes(self, root_ids: Collection[str], excluded_ids: Collection[str] = ()) -> dict[str, Any]:
        """The overrides that reach `root_ids` by another path than through `excluded_ids`, by id."""
        if not self.workflow:
            return {}
        excluded = [_split_id(text) for text in excluded_ids]
        used_ids = self._find_dependencies(root_ids, excluded)
        return {
            "#".join(item_id): self.parser["#".join(item_id)]
            for item_id in self.changed_ids
            if _overlaps_any(item_id, used_ids) and item_id not in excluded
        }

    def get_definition(self, item_id: str) -> Any:
        """The config of a component that was instantiated, with the values of its references and expressions."""
        if not self.workflow:
            return None
        if isinstance(config := self.parser[item_id], dict):
            return {
                key: self.get_definition(f"{item_id}#{key}") for key in config if key == "_target_" or key[:1] != "_"
            }
        value = self.parser.get_parsed_content(item_id)
        return f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else value

    def _find_dependencies(self, root_ids: Collection[str], excluded: Collection[ItemId] = ()) -> set[ItemId]:
        """`root_ids` and the ids that they refer to, transitively."""
        pending, visited = [text for text in root_ids if text in self.parser], set()
        while pending:
            item_id = _split_id(text := pending.pop())
            if item_id not in visited and not any(_is_within(item_id, ancestor) for ancestor in excluded):
                visited.add(item_id)
                pending += ReferenceResolver.find_refs_in_config(self.parser.get(text), "::".join(item_id))
        return visited

    @cached_property
    def _used_ids(self) -> set[ItemId]:
        return self._find_dependencies([self.workflow.init_id, self.workflow.run_id, self.workflow.final_id])

    def _is_macro_source(self, value: Any) -> bool:
        """A `%` macro leaves a copy of its source, and no reference to it."""
        used_ids = (text for text in self.parser.ref_resolver.items if _overlaps_any(_split_id(text), self._used_ids))
        return (
            isinstance(value, dict | list) and bool(value) and any(self.parser.get(text) == value for text in used_ids)
        )

    def _validate_effect(self, item_id: ItemId) -> None:
        text, parent = "#".join(item_id), "#".join(item_id[:-1])
        value = self.parser[text]
        if item_id[0] in _IDS_READ_BY_MONAI or ConfigExpression.is_import_statement(value):
            return
        if not _overlaps_any(item_id, self._used_ids):
            if self._is_macro_source(value):
                return
            validate_choice("option", item_id[-1], [*self.defaults.get(parent, ())])
            raise InputError(f"The override {text}={value!r} has no effect: nothing that this run uses refers to it.")
        for length in range(1, len(item_id)):
            switch = "#".join((*item_id[:length], "_disabled_"))
            is_default = switch in self.defaults and _split_id(switch) not in self.changed_ids
            if is_default and self.parser.get_parsed_content(switch):
                raise InputError(f"The override {text}={value!r} has no effect, since {switch} is true in this run.")


def find_workflow(resolved_items: Mapping[str, Any]) -> ConfigWorkflow | None:
    """The workflow whose parser stores its resolved items in `resolved_items`."""
    # `isinstance` would import the lazy modules among the objects.
    for item in gc.get_objects():
        parser = vars(item).get("parser") if ConfigWorkflow in type(item).__mro__ else None
        if parser is not None and parser.ref_resolver.resolved_content is resolved_items:
            return item
    return None
