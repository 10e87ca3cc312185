import numpy as np
import polars as pl
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from slideomics import InputError
from slideomics.files.matrices import Matrix, read_matrix
from slideomics.methylation.gene_groups import cluster_genes, group_genes, mixture_cut
from slideomics.studies.groups import _by_patient, groups


def planted(sizes=(6, 14, 9), patients=40):
    random = np.random.default_rng(0)
    states = random.random((len(sizes), patients)) < 0.5
    values = np.repeat(0.5 * states, sizes, 0) + random.normal(0, 0.04, (sum(sizes), patients))
    samples = [f"TCGA-AA-{j:04}-01A" for j in range(patients)]
    return Matrix([f"G{i:02}" for i in range(sum(sizes))], samples, values), states


def test_planted_groups_and_states_are_found_whatever_the_order(tmp_path):
    matrix, states = planted()
    result = groups(matrix, out=tmp_path / "a")
    assert result.genes["group"].to_list() == [2] * 6 + [0] * 14 + [1] * 9
    assert result.labels["patient"][0] == "TCGA-AA-0000"
    assert result.labels.drop("patient").to_numpy().T.tolist() == states[[1, 2, 0]].tolist()
    assert pl.read_csv(tmp_path / "a/labels.tsv", separator="\t").equals(result.labels)
    assert {p.stem for p in (tmp_path / "a/figures").iterdir()} == {"dm_heatmap", "word_clouds", "cuts"}
    random = np.random.default_rng(1)
    shuffled = groups(matrix.take(random.permutation(29), random.permutation(40)), out=tmp_path / "b")
    assert shuffled.labels.equals(result.labels)


@pytest.mark.parametrize("k", [1, 2, 5, 30])
def test_clusters_equal_scikit_learns_ward(k):
    values = np.random.default_rng(k).normal(size=(30, 8))
    expected = AgglomerativeClustering(k).fit_predict(values)
    assert adjusted_rand_score(cluster_genes(values, k).group_of_gene, expected) == 1


@pytest.mark.parametrize("genes", [1, 2, 3])
def test_very_few_or_constant_genes(tmp_path, genes):
    matrix = Matrix(list("ABC")[:genes], list("pqrst"), np.full((genes, 5), 0.2))
    result = groups(matrix, out=tmp_path)
    assert result.labels["group_0"].to_list() == [0] * 5
    assert "no two classes" in result.page.caveats[0]


def test_a_wide_upper_component_does_not_move_the_cut_into_the_lower_tail():
    random = np.random.default_rng(0)
    values = np.r_[random.normal(0, 0.02, 300), random.normal(0.3, 0.15, 200), -0.15]
    assert 0.02 < mixture_cut(values, converged=True, seed=0) < 0.15


def test_normals_and_second_aliquots_are_left_out():
    matrix, _ = planted()
    matrix.samples[:2] = ["TCGA-AA-0002-11A", "TCGA-AA-0003-01B"]
    kept, notes = _by_patient(matrix)
    np.testing.assert_array_equal(kept.values, matrix.values[:, 2:])
    assert len(notes) == 2


@pytest.mark.parametrize(("value", "message"), [(np.nan, "is missing"), (12, "is 12")])
def test_values_that_are_no_dm_values_are_refused(tmp_path, value, message):
    matrix, _ = planted()
    matrix.values[3, 4] = value
    with pytest.raises(InputError, match=f"G03 of TCGA-AA-0004-01A {message}"):
        groups(matrix, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_kidney_cohort_gives_the_papers_groups(data):
    matrix = read_matrix(data / "kirc/RCC.DMvalues.txt.gz")
    for seed in range(3):
        grouping = group_genes(matrix, seed=seed)
        assert np.bincount(grouping.genes.group_of_gene).tolist() == [294, 225]
        assert abs(grouping.cuts[1].labels.sum() - 205) <= 10
    assert abs(group_genes(matrix, converged=True).cuts[1].labels.sum() - 73) <= 2


def test_betas_get_a_warning_and_dm_values_made_without_normals_none(caplog):
    matrix, _ = planted()
    for values, warned in ((np.where(matrix.values > 0.25, 0.7, 0.2), False), (matrix.values + 0.25, True)):
        _by_patient(Matrix(matrix.features, matrix.samples, values))
        assert ("seems to hold betas" in caplog.text) == warned
