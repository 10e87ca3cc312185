"""The rows of the tables. These modules import nothing larger than numpy: a side imports what it needs."""

from benches.speed.tasks import (
    cpg_panel,
    extraction,
    files,
    gdc,
    metastasis,
    methylation,
    patches,
    reading,
    reports,
    start_up,
    tissue,
    training,
)

TASKS = {
    "Slides": [*tissue.TASKS, *reading.TASKS, *patches.TASKS, *extraction.TASKS],
    "Training and prediction": [*training.TASKS, *reports.TASKS],
    "Methylation and expression": [*methylation.TASKS, *cpg_panel.TASKS, *metastasis.TASKS],
    "Start-up, files and the GDC": [*start_up.TASKS, *files.TASKS, *gdc.TASKS],
}
