"""Lay out `--help`: the commands, and a long list of options, under the jobs that they do."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

_OPTIONS = {
    "Where the leads are": "table query conn-id url",
    "Columns": "id time group outcome score decision segment bunch feature exclude",
    "Who is selected": "threshold selected score-range model missing allow-pickle",
    "Outcomes": "positive blank-means observed-for unfavourable",
    "Groups": "reference only region bands min-size",
    "What is judged": "band criterion proxies individual fail-on",
    "Remedies": "save allow-attribute max-cost performance learner also",
    "Rows used": "since max-rows search-rows seed",
    "How the file is read": "date-order decimal encoding sheet",
    "Output": "out name force json html",
}
_JOB_OF = {f"--{name}": job for job, names in _OPTIONS.items() for name in names.split()}
_FEW_OPTIONS = 10


class CommandsByJob(TyperGroup):
    """Lists each command under its `rich_help_panel`, with the whole first line of its help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            row = name.ljust(width), (command.help or "").partition("\n")[0]
            sections.setdefault(getattr(command, "rich_help_panel", ""), []).append(row)
        _write(formatter, sections)


class OptionsByJob(TyperCommand):
    """Lists the options under their jobs, if there are more than a few."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        if len(self.params) <= _FEW_OPTIONS:
            super().format_options(ctx, formatter)
            return
        sections: dict[str, list[Any]] = {job: [] for job in ("Arguments", *_OPTIONS, "Other")}
        for param in self.get_params(ctx):
            is_argument = param.param_type_name == "argument"
            job = "Arguments" if is_argument else _JOB_OF.get(param.opts[0], "Other")
            sections[job] += filter(None, [param.get_help_record(ctx)])
        _write(formatter, sections)


def _write(formatter: Any, sections: dict[str, list[Any]]) -> None:
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
