import pytest

from slideomics import InputError
from slideomics.files import names
from slideomics.files.lists import read_gene_sets, read_list

GENES = ["TP53", "BRCA1", "EGFR"]
SETS = "A\tna\tTP53\tBRCA1\tEGFR\nB\tna\tMYC\n"


@pytest.mark.parametrize(
    "text",
    [
        "['TP53', 'BRCA1', 'EGFR']",
        '[\n "TP53",\n "BRCA1",\n "EGFR"\n]',
        'c("TP53", "BRCA1", "EGFR")',
        "TP53\nBRCA1\u200b\nEGFR\n\nTotal: 3 genes\n* FDR < 0.05, paired test\n",
        "gene,fold\nTP53,1\nBRCA1,2\nEGFR,3\nTotal,6\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "genes.txt").write_text(text, encoding="utf-8")
    assert read_list(tmp_path / "genes.txt", names.GENE) == GENES


def test_a_binary_file_is_no_list(tmp_path):
    (tmp_path / "genes.zip").write_bytes(b"PK\3\4\0\0TP53\nEGFR\n")
    with pytest.raises(InputError, match="not a table or a list"):
        read_list(tmp_path / "genes.zip", names.GENE)


@pytest.mark.parametrize(
    "text",
    [
        SETS.replace("MYC", "MYC\t\t"),
        SETS.replace("MYC", "MYC\tNA\tNA"),
        SETS.replace("TP53\tBRCA1\t", "TP53, BRCA1,"),
        SETS.replace("TP53", "TP53,1.0"),
        "name\tdescription\tgenes\n" + SETS,
    ],
)
def test_gene_sets_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "sets.gmt").write_text(text)
    assert read_gene_sets(tmp_path / "sets.gmt") == {"A": GENES, "B": ["MYC"]}


def test_a_quoted_cell_of_many_lines_lists_a_gene_a_line(tmp_path):
    genes = [f"G{number}" for number in range(300)]
    (tmp_path / "genes.txt").write_text('gene\nATM\n"' + "\n".join(genes) + '"\n')
    assert read_list(tmp_path / "genes.txt", names.GENE) == ["ATM", *genes]


def test_gene_sets_with_stray_quotes_entrez_ids_and_weights(tmp_path):
    (tmp_path / "sets.gmt").write_text('A\tkinase, "beta\t7157,672\nB\t5"\t1956,1.0\tMYC,2\n')
    assert read_gene_sets(tmp_path / "sets.gmt") == {"A": ["7157", "672"], "B": ["1956", "MYC"]}
