"""The command line. A command is the function of the same name in `slideomics.studies`."""

import gc
import sys
from collections.abc import Mapping, Sequence

from cyclopts import App, Parameter

from slideomics import InputError, __version__
from slideomics.cli.console import show_messages
from slideomics.cli.help import PlainHelp
from slideomics.progress import log

# Listed here, and imported on use, so that `--help` loads none of them.
COMMANDS = {
    "demo": "Run the main job on a small synthetic cohort.",
    "extract": "Cut slides into patches and store their features.",
    "matrix": "Join per-sample GDC files into one matrix.",
    "clinical": "Merge GDC clinical files into one row a patient, with metastasis labels.",
    "methylmix": "Find the genes that methylation drives, and their DM values.",
    "groups": "Cluster genes by their DM values, and label each patient for each group.",
    "enrich": "Test a gene list against gene sets.",
    "train": "Cross-validate models of slides or tables by patient, compare them, and save one.",
    "panel": "Choose about ten CpG sites that tell tumour from normal, and validate them.",
    "fuse": "Predict an outcome from expression, slides and clinical data together.",
    "predict": "Apply a saved model to new patients.",
}
GDC_COMMANDS = {
    "search": "List the open files of GDC projects in manifests and a sample sheet.",
    "download": "Download and verify the files of manifests.",
}

app = App(
    name="slideomics",
    help="Predict DNA methylation from H&E slides. For research use only.",
    version=__version__,
    default_parameter=Parameter(negative=(), consume_multiple=True),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)


def _add(parent: App, commands: Mapping[str, str], module: str | None = None) -> None:
    for position, (name, summary) in enumerate(commands.items()):
        function = f"slideomics.studies.{module or name}:{name}"
        parent.command(function, name=name, help=summary, sort_key=position, help_formatter=PlainHelp(name))


_add(app, COMMANDS)
_add(
    app.command(App(name="gdc", help="Find and download TCGA data from the GDC.", sort_key=0.5)),
    GDC_COMMANDS,
    "gdc",
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 1 after an error, or when some inputs failed."""
    with show_messages():
        try:
            result = app(sys.argv[1:] if arguments is None else list(arguments))
        except (InputError, OSError) as error:
            log.error("%s", error)
            return 1
        except KeyboardInterrupt:
            log.error("interrupted")
            return 130
    return 1 if getattr(result, "failed", None) else 0


def run() -> None:
    """The program. Looking for garbage among the objects of torch or scikit-learn would cost it a second."""
    gc.set_threshold(10_000)
    status = main()
    gc.freeze()
    sys.exit(status)
