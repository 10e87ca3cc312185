"""Help pages that say what an option takes, and not its Python type."""

import re
from typing import Any

from cyclopts.help import DefaultFormatter, HelpEntry, HelpPanel

_BY_TYPE = {
    "INT": "N",
    "FLOAT": "NUMBER",
    "STR": "NAME",
    "STR|PATH": "FILE",
    "FLOAT|STR|PATH": "NUMBER_OR_TABLE",
}
_BY_OPTION = {"--api": "URL", "--weights-sha256": "HASH"}
_WRITE_ONE_FILE = ("matrix", "clinical", "enrich")
_ARGUMENTS = {"extract": "SLIDES...", "predict": "[INPUTS...]"}


class PlainHelp(DefaultFormatter):
    def __init__(self, command: str) -> None:
        super().__init__()
        self._by_option = _BY_OPTION | {"--out": "FILE" if command in _WRITE_ONE_FILE else "DIR"}
        self._arguments = _ARGUMENTS.get(command, "[ARGS...]")

    def __call__(self, console: Any, options: Any, panel: HelpPanel) -> None:
        super().__call__(console, options, panel.copy(entries=list(map(self._plain, panel.entries))))

    def render_usage(self, console: Any, options: Any, usage: Any) -> None:
        line = re.sub(
            r"(--\S+) (\S+)", lambda found: f"{found[1]} {self._value(found[1], found[2])}", str(usage)
        )
        super().render_usage(console, options, line.replace("[ARGS...]", self._arguments))

    def _plain(self, entry: HelpEntry) -> HelpEntry:
        return entry.copy(
            metavar=entry.metavar and self._value("".join(entry.positive_names), entry.metavar),
            default=None if entry.default == "False" else entry.default,
        )

    def _value(self, option: str, metavar: str) -> str:
        return self._by_option.get(option) or _BY_TYPE.get(metavar, metavar)
