import re
import subprocess
import sys

import polars as pl

from feature_cohorts import write_cohort
from slideomics.cli import COMMANDS, GDC_COMMANDS, main


def test_help_pages_import_no_torch_and_show_no_python_types():
    pages = [*COMMANDS, "gdc", *(f"gdc {name}" for name in GDC_COMMANDS)]
    script = (
        "import sys\nfrom slideomics.cli import main\n"
        f"for name in {pages}: main([*name.split(), '--help'])\n"
        "assert 'torch' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(f"slideomics {name}" in shown for name in pages)
    assert not re.search(r"\b(STR|INT|FLOAT|ARGS|False)\b", shown)
    assert "train --features DIR_OR_TABLE... --labels TABLE --out DIR" in shown
    assert "matrix --out FILE" in shown


def test_training_imports_neither_torch_geometric_nor_torchs_compiler(tmp_path):
    write_cohort(tmp_path, 12)
    command = "train --features features --labels labels.tsv --target planted --folds 2 --epochs 1 --out out"
    script = (
        f"import sys\nfrom slideomics.cli import main\nassert main({command.split()}) == 0\n"
        "assert not {'torch_geometric', 'torch._dynamo'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_demo_finds_the_planted_group_and_not_the_other(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().err.strip().endswith(str(tmp_path / "report.html"))
    planted, other = pl.read_csv(tmp_path / "train/metrics.tsv", separator="\t").iter_rows(named=True)
    assert planted["auroc"] > 0.9
    assert other["auroc_low"] < 0.5
    report = (tmp_path / "report.html").read_text()
    assert "synthetic" in report and report.count("data:image") >= 10
