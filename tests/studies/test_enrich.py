import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from slideomics import InputError
from slideomics.cli import main
from slideomics.expression.enrichment import GeneSets
from slideomics.files import names
from slideomics.files.lists import read_gene_sets, read_list
from slideomics.files.matrices import Matrix, read_matrix
from slideomics.methylation.betas import check_betas
from slideomics.studies.enrich import enrich
from slideomics.studies.groups import groups

GENES = [f"G{i}" for i in range(200)]


@pytest.fixture
def gmt(tmp_path):
    sets = {"first": GENES[:20], "second": GENES[20:60], "far": GENES[150:]}
    (tmp_path / "sets.gmt").write_text(
        "".join("\t".join([name, "", *genes]) + "\t\r\n" for name, genes in sets.items())
    )
    return tmp_path / "sets.gmt"


def test_a_real_enrichr_table_is_reproduced(data, tmp_path):
    folder = data / "genesets"
    inputs = [
        str(folder / "enrichr_bladder_input_genes.txt"),
        "--gene-sets",
        str(folder / "MSigDB_Hallmark_2020.txt"),
    ]
    assert main(["enrich", *inputs, "--background", "20000", "--out", str(tmp_path / "e.tsv")]) == 0
    ours = pl.read_csv(tmp_path / "e.tsv", separator="\t")
    both = ours.join(
        pl.read_csv(folder / "enrichr_bladder_hallmark_result.tsv", separator="\t"),
        left_on="term",
        right_on="Term",
    )
    assert len(ours) == len(both) == 47
    assert [f"{x}/{m}" for x, m in both.select("overlap", "set_size").rows()] == both["Overlap"].to_list()
    assert all(a.split(";") == sorted(b.split(";")) for a, b in both.select("genes", "Genes").rows())
    for column, theirs in (
        ("p", "P.value"),
        ("adjusted_p", "Adjusted.P.value"),
        ("odds_ratio", "Odds.Ratio"),
    ):
        np.testing.assert_allclose(both[column], both[theirs], rtol=1e-3)
    np.testing.assert_allclose(both["combined_score"], both["Combined.Score"], rtol=1e-3, atol=1e-4)
    assert (tmp_path / "e.png").stat().st_size > 0


@pytest.mark.parametrize(
    "name", ["MSigDB_Hallmark_2020.txt", "MSigDB_Hallmark_2020.gmt", "h.all.v7.0.symbols.gmt"]
)
def test_real_gene_sets(data, name):
    sets = read_gene_sets(data / "genesets" / name)
    assert len(sets) == 50
    assert max(map(len, sets.values())) == 200


@given(st.sets(st.sampled_from(GENES), min_size=1), st.sets(st.sampled_from(GENES), min_size=1))
def test_p_is_fishers_one_sided(listed, members):
    terms = GeneSets({"set": members | {"unmeasured"}}, GENES).test(listed | {"other"}).terms
    cells = [
        [len(listed & members), len(listed - members)],
        [len(members - listed), 200 - len(listed | members)],
    ]
    expected = [fisher_exact(cells, alternative="greater").pvalue] if listed & members else []
    assert terms["p"].to_list() == pytest.approx(expected)


def test_the_background_counts_and_is_reported(gmt, tmp_path):
    listed = ["g1", "G2---Cluster1", "G2---Cluster2", "G3", "NOVEL"]
    small, large = (
        enrich(listed, gene_sets=gmt, out=tmp_path / f"{n}.tsv", background=n) for n in (100, 20_000)
    )
    assert small.terms["genes"].to_list() == ["G1;G2;G3"]
    assert small.terms["p"][0] > 1e4 * large.terms["p"][0]
    assert "4 genes against a background of 100" in small.summary() and "NOVEL" in small.summary()
    with pytest.raises(InputError, match="cannot hold"):
        enrich(listed, gene_sets=gmt, out=tmp_path / "a.tsv", background=10)
    with pytest.raises(InputError, match="same kind of id"):
        enrich(["ENSG00000141510"], gene_sets=gmt, out=tmp_path / "a.tsv")
    with pytest.raises(InputError, match="already exists"):
        enrich(listed, gene_sets=gmt, out=tmp_path / "100.tsv")


def test_groups_tests_each_groups_genes(gmt, tmp_path):
    random = np.random.default_rng(0)
    values = np.repeat(0.4 * (random.random((2, 30)) < 0.5), (20, 40), 0) + random.normal(0, 0.02, (60, 30))
    groups(Matrix(GENES[:60], [f"P{j}" for j in range(30)], values), gene_sets=gmt, out=tmp_path / "out")
    table = pl.read_csv(tmp_path / "out/enrichment.tsv", separator="\t")
    assert table.select("group", "term", "overlap").rows() == [
        ("group_0", "second", 40),
        ("group_1", "first", 20),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nEGFR\nMYC\nTP53\n",
        "My favourite genes\n\nGene\r\n TP53 \r\nEGFR\r\n\r\nNA\r\nMYC",
        "TP53, EGFR, MYC\n",
        "TP53 EGFR MYC",
        "TP53,,\nEGFR,,\nMYC,,\n",
        "rank;Gene Symbol\n1;TP53\n2;EGFR\n3;MYC\n",
        '"","x"\n"1","TP53"\n"2","EGFR"\n"3","MYC"\n',
        "TP53\t0.5\nEGFR\t0.2\nMYC\t0.1\n",
        "TP53 NA\nEGFR 0.2\nMYC 0.1\n",
        "My favourite genes\nTP53, EGFR, MYC\n",
        "Gene\nTP53;EGFR;MYC\n",
        "Gene Symbol\nTP53 EGFR MYC\n",
        '"","baseMean","padj"\n"TP53",5,0.1\n"EGFR",6,NA\n"MYC",7,0.2\n',
        "name\tlogFC\nTP53\t1\nEGFR\t2\nMYC\t3\n",
        "TP53\ttumour protein\nEGFR\ta receptor\nMYC\tan oncogene\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_typed(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    assert read_list(tmp_path / "list.txt", names.GENE) == ["TP53", "EGFR", "MYC"]


@pytest.mark.parametrize(
    "text", ["TP53, EGFR,\nMYC, KRAS\n", "TP53 EGFR\nMYC KRAS\n", "TP53\nEGFR;MYC\nKRAS\n"]
)
def test_a_list_with_several_names_on_some_lines_loses_none(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(InputError, match=r"several names.*one id on each line"):
        read_list(tmp_path / "list.txt", names.GENE)


def test_gene_sets_without_descriptions_are_pointed_out(gmt, caplog):
    read_gene_sets(gmt)
    assert not caplog.text
    gmt.write_text("a\tTP53\tMYC\tEGFR\nb\tMYC\tKRAS\n")
    read_gene_sets(gmt)
    assert "genes (MYC) in its second column" in caplog.text


@pytest.mark.parametrize("date", ["1-Mar", "Sep-02", "01.Mrz", "2024-03-01 00:00:00", "3/1/2024", "44256"])
def test_symbols_turned_into_dates_are_named(tmp_path, caplog, date):
    (tmp_path / "m.tsv").write_text(f"gene\ts1\ts2\nMARCH1\t1\t2\nSEPT2\t1\t2\nDEC1\t1\t2\n{date}\t3\t4\n")
    assert read_matrix(tmp_path / "m.tsv").features[-1] == date
    assert f"1 gene symbol that a spreadsheet seems to have turned into dates ({date})" in caplog.text


@pytest.mark.parametrize(
    ("values", "message"), [([-3.2, 4.1], "M-values"), ([0, 97], "percentages"), ([0, 9], "from 0 to 9")]
)
def test_other_scales_than_betas_are_named(values, message):
    check_betas(np.array([[0, 1, np.nan]]), "m")
    with pytest.raises(InputError, match=message):
        check_betas(np.array([[*values, np.nan]]), "m")


@pytest.mark.parametrize("number", [1, 2])
def test_pooling_a_table_of_groups_is_said(tmp_path, gmt, caplog, number):
    pl.DataFrame({"gene": GENES[:10], "group": np.arange(10) % number}).write_csv(tmp_path / "genes.csv")
    assert enrich(tmp_path / "genes.csv", gene_sets=gmt, out=tmp_path / "e.tsv").genes == 10
    assert ("groups with --gene-sets" in caplog.text) == (number > 1)
