"""Build the Typer application: register the commands, expand their option groups and translate their help."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from typer import Typer
from typer.core import TyperCommand, TyperGroup, TyperOption
from typer.main import get_command

from minewater.cli import commands, ledger, phreeqc, plan, plot, quarterly
from minewater.core.diagnostics import InputError, Translator, load_catalogue
from minewater.core.storage import is_project_file

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": commands.show_demo,
    "check": commands.check_samples,
    "describe": commands.describe_sources,
    "identify": commands.identify_sources,
    "watch": commands.detect_changes,
    "ledger import": ledger.import_table,
    "ledger export": ledger.export_dataset,
    "ledger exclude": ledger.exclude_samples,
    "ledger history": ledger.show_history,
    "ledger undo": ledger.undo_change,
    "train": commands.train_source_model,
    "rules": commands.show_rules,
    "evaluate": commands.evaluate_methods,
    "mix": commands.estimate_mixing_fractions,
    "grade": commands.grade_quality,
    "plan": plan.plan_reuse,
    "treatments": plan.export_treatments,
    "quarterly": quarterly.write_quarterly_report,
    "score train": commands.train_score_model,
    "score predict": commands.predict_quality_scores,
    "study": commands.run_study,
    "phreeqc": phreeqc.export_phreeqc_input,
    "plot": plot.plot_figure,
    "report": commands.write_memo,
    "app": commands.serve_app,
}
_INPUT_PATH_PARAMETERS = (
    *("file", "ledger", "model", "knowledge", "steps", "mine_file", "template"),
    *("demands", "streams", "treatments"),
)


class _Command(TyperCommand):
    option_groups: Mapping[str, _Command] = {}

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Reject a repeated single-value option, of which the parser would silently keep the last."""
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(parameters).items():
            if count > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                raise InputError("error.option_twice", option=parameter.opts[-1])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Collect the options of each group into its dataclass, and call the command."""
        _validate_output_path(ctx.params)
        groups = {}
        for name, group in self.option_groups.items():
            assert group.callback is not None
            groups[name] = group.callback(**{option.name: ctx.params.pop(option.name) for option in group.params})
        ctx.params.update(groups)
        return super().invoke(ctx)


def build_application(translator: Translator, first_argument: str = "") -> TyperGroup:
    """Return the command group. If `first_argument` names a command, the others are not built."""

    def build_group(name: str, help_code: str) -> TyperGroup:
        settings = {"help_option_names": ["-h", "--help"]}
        return TyperGroup(name=name, help=translator(help_code), rich_markup_mode=None, context_settings=settings)

    application = build_group("minewater", "help.minewater")
    subgroups = {name: build_group(name, f"help.{name}_commands") for name in ("ledger", "score")}
    commands = {first_argument: COMMANDS[first_argument]} if first_argument in COMMANDS else COMMANDS
    for full_name, function in commands.items():
        prefix, _, name = full_name.rpartition(" ")
        command = _build_command(function, full_name.replace(" ", "_"), translator)
        subgroups.get(prefix, application).add_command(command, name=name)
    for name, subgroup in subgroups.items():
        application.add_command(subgroup, name=name)
    return application


@cache
def _convert_signature(function: Callable[..., Any]) -> _Command:
    """Return the command that Typer derives from the signature of a function or dataclass."""
    application = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    application.command(cls=_Command)(function)
    command = get_command(application)
    assert isinstance(command, _Command)
    return command


def _build_command(function: Callable[..., None], help_key: str, translator: Translator) -> _Command:
    command = copy(_convert_signature(function))
    command.help = translator(f"help.{help_key}")
    hints = get_type_hints(function)
    command.option_groups = {name: _convert_signature(hints[name]) for name in hints if is_dataclass(hints[name])}
    parameters = [parameter for parameter in command.params if parameter.name not in command.option_groups]
    parameters += [parameter for group in command.option_groups.values() for parameter in group.params]
    command.params = [_add_help(copy(parameter), help_key, translator) for parameter in parameters]
    return command


def _add_help(parameter: Any, command_key: str, translator: Translator) -> Any:
    """Set the help to the catalogue entry `help.<command>_<option>`, or else `help.<option>`."""
    option_key = parameter.opts[-1].lstrip("-").replace("-", "_")
    specific_key = f"{command_key}_{option_key}"
    parameter.help = translator(f"help.{specific_key if specific_key in load_catalogue('help') else option_key}")
    if isinstance(parameter, TyperOption):
        parameter.show_default = bool(parameter.default)
    return parameter


def _validate_output_path(parameters: Mapping[str, Any]) -> None:
    """Raise `InputError` if --output names a mine file or one of the command's inputs."""
    output = parameters.get("output")
    if is_project_file(output):
        raise InputError("mine.as_output", file=str(output))
    if output is None or not Path(output).is_file():
        return
    inputs = [parameters[name] for name in _INPUT_PATH_PARAMETERS if parameters.get(name)]
    for path in map(Path, [*inputs, *(parameters.get("standard") or ())]):
        if path.exists() and path.samefile(output):
            raise InputError("error.overwrite", file=str(output))
