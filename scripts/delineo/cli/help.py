"""The lists of tasks and examples at the end of `--help`."""

from collections.abc import Iterable

from delineo.tasks.descriptions import COMMAND_EXAMPLES, TASK_DESCRIPTIONS

_EXAMPLES = {
    **COMMAND_EXAMPLES,
    "review": ("results/",),
    "dataset": ("results/ --output data",),
    "agreement": ("results/ manual.csv --column head_circumference_mm",),
    "demo": ("--output demo",),
    "study": ("speed data/ --only peers --output benchmark",),
}


def _format_section(title: str, lines: Iterable[str]) -> str:
    return "\n  ".join((f"{title}:", *lines))


def _format_tasks() -> str:
    return _format_section("tasks", (f"{name:<18}{text}" for name, text in TASK_DESCRIPTIONS.items()))


def format_main_epilog(commands: Iterable[str]) -> str:
    examples = (f"delineo {command} {_EXAMPLES[command][0]}" for command in commands if command in _EXAMPLES)
    return f"{_format_tasks()}\n\n{_format_section('examples', examples)}"


def format_command_epilog(command: str) -> str:
    sections = [_format_tasks()] if command in COMMAND_EXAMPLES else []
    if command in _EXAMPLES:
        sections.append(_format_section("examples", (f"delineo {command} {text}" for text in _EXAMPLES[command])))
    return "\n\n".join(sections)
