import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feature_cohorts import planted_slide
from slideomics.evaluation.folds import k_folds
from slideomics.evaluation.loop import cross_validate
from slideomics.evaluation.protocol import Outcomes
from slideomics.models.adam import Adam
from slideomics.models.bags import Bag, Batch
from slideomics.models.clam import Clam
from slideomics.models.network import EdgeConv, SlideGraph, ranking_loss
from slideomics.models.patients import Patient, StoredSlide, as_array
from slideomics.models.presets import PRESETS, Attention
from slideomics.models.summaries import MeanModel
from slideomics.models.trained_networks import new_module
from slideomics.models.training import NetworkLearner, mixed_batches
from slideomics.slides import delaunay_edges
from slideomics.slides.feature_file import write_features

CPU = torch.device("cpu")


def patient_bag(slides):
    return Bag([StoredSlide.of(slide) for slide in slides]).graph()


@pytest.mark.parametrize("aggregation", ["sum", "max"])
@given(seed=st.integers(0, 1000))
def test_edge_conv_equals_pygs_in_outputs_gradients_and_running_statistics(aggregation, seed):
    from torch_geometric.nn import EdgeConv as PygEdgeConv

    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    slides = [planted_slide("s", 1, random, patches)[0] for patches in (17, 1, 2, 9)]
    graph = Batch.of([patient_bag([replace(s, features=s.features.astype(float))]) for s in slides], CPU)
    ours = EdgeConv(12, 5, aggregation).double()
    torch.nn.init.normal_(ours.norm.weight)
    torch.nn.init.normal_(ours.norm.bias)
    theirs = PygEdgeConv(torch.nn.Identity(), aggr=aggregation)
    theirs.nn = copy.deepcopy(torch.nn.Sequential(ours.linear, ours.norm, torch.nn.ReLU()))
    x, weights = graph.x.requires_grad_(), torch.randn(29, 5, dtype=torch.double)
    for training in (True, False):
        out = ours.train(training)(x, graph)
        expected = theirs.train(training)(x, torch.stack([graph.neighbours, graph.nodes]))
        torch.testing.assert_close(out, expected, rtol=1e-9, atol=1e-9)
        torch.testing.assert_close(
            torch.autograd.grad((out * weights).sum(), [x, *ours.parameters()]),
            torch.autograd.grad((expected * weights).sum(), [x, *theirs.parameters()]),
            rtol=1e-9,
            atol=1e-9,
        )


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("sizes", [(1,), (1, 1), (2,)])
def test_graphs_with_one_patch_or_no_edge_train_to_finite_values(name, sizes):
    random = np.random.default_rng(0)
    graph = Batch.of([patient_bag([planted_slide("s", 1, random, size)[0]]) for size in sizes], CPU)
    network = new_module(PRESETS[name].architecture, 12, 1).train()
    labels = torch.arange(len(sizes) if name.startswith("slidegraph") else 1)[:, None]
    network.loss(graph, labels).backward()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)
    assert network.eval()(graph).isfinite().all()


def test_sum_pooling_grows_with_tissue_and_the_default_levels_off():
    slide, _ = planted_slide("s", 1, np.random.default_rng(0), patches=800)
    graph = Batch.of([patient_bag([slide]), patient_bag([slide, slide])], CPU)
    for name, factor in (("slidegraph-methyl", 2), ("slidegraph", (1600 / 1632) / (800 / 832))):
        once, twice = graph.mean_over_patches(SlideGraph(12, PRESETS[name].architecture).eval()(graph))[
            :, 0
        ].tolist()
        assert twice == pytest.approx(factor * once, rel=1e-4)


def test_the_loss_is_the_mean_hinge_over_positive_negative_pairs():
    scores, labels = (
        torch.tensor([2.0, 0.5, 0.0, 1.0])[:, None],
        torch.tensor([[1, 1], [1, -1], [0, -1], [0, 1]]),
    )
    assert ranking_loss(scores, labels[:, :1]).item() == pytest.approx((0 + 0 + 0.5 + 1.5) / 4)
    assert ranking_loss(scores.expand(4, 2), labels).item() == pytest.approx(0.25)


@given(st.integers(1, 40), st.integers(1, 40))
def test_every_batch_has_both_classes_and_every_patient_is_used(positives, negatives):
    labels = np.array([1] * positives + [0] * negatives)
    batches = list(mixed_batches(labels, 8, np.random.default_rng(0)))
    assert all(set(labels[rows]) == {0, 1} for rows in batches)
    assert set(np.concatenate(batches)) == set(range(len(labels)))


@pytest.mark.parametrize(("name", "patches"), [("slidegraph", None), ("slidegraph", 400), ("clam-mb", None)])
def test_a_test_patients_features_change_nothing_fitted_in_that_fold(name, patches):
    random, labels = np.random.default_rng(0), np.arange(16) % 2
    slides = [planted_slide("s", label, random, patches)[0] for label in labels]
    outcomes = Outcomes(labels, np.array([f"P{i:02}" for i in range(16)]), np.full(16, ""), np.full(16, ""))

    def validate():
        patients = as_array([Patient.of("p", [StoredSlide.of(slide)]) for slide in slides])
        learners = {"m": NetworkLearner(PRESETS[name], 2, CPU)}
        return cross_validate("y", patients, outcomes, learners, k_folds("y", outcomes, 2, 0), 0)[0]

    before = validate()
    slides[0].features[:] += 5
    after, same_fold = validate(), before.folds == before.folds[0]
    np.testing.assert_allclose(before.log_odds[same_fold][1:], after.log_odds[same_fold][1:], atol=1e-6)
    assert not np.allclose(before.log_odds[~same_fold], after.log_odds[~same_fold], atol=1e-4)


@pytest.mark.parametrize("branches", [1, 2])
def test_clams_patch_scores_average_to_its_attention_pooled_logits(branches):
    graph = Batch.of([patient_bag([planted_slide("s", 1, np.random.default_rng(0), 30)[0]])], CPU)
    network = Clam(12, Attention(branches)).eval()
    h = network.embed(graph.x).relu()
    (v, u), (v0, u0) = network.gates.weight.chunk(2), network.gates.bias.chunk(2)
    attention = network.attend((h @ v.T + v0).tanh() * (h @ u.T + u0).sigmoid()).softmax(0)
    logits = [network.classify(attention[:, label % branches] @ h)[label] for label in (0, 1)]
    assert network(graph).mean().item() == pytest.approx((logits[1] - logits[0]).item(), abs=1e-6)


@pytest.mark.parametrize("sizes", [(900,), (3, 500, 1), (6000,)])
def test_parts_share_out_a_bags_patches_and_keep_true_edges_whether_held_or_on_disk(sizes, tmp_path):
    random, held, stored = np.random.default_rng(0), [], []
    for number, size in enumerate(sizes):
        coords = 1024 * np.stack(np.divmod(np.arange(size), int(size**0.5)), 1)
        slide = replace(
            planted_slide("s", 1, random, size)[0], coords=coords, edge_index=delaunay_edges(coords)
        )
        slide.features[:, 0] = np.arange(size) + sum(sizes[:number])
        write_features(path := tmp_path / f"{number}.h5", slide)
        held.append(StoredSlide.of(slide))
        stored.append(StoredSlide.of(slide, path))
    bag, on_disk = Bag(held), Bag(stored)
    parts = [bag.graph(turn) for turn in range({900: 5, 504: 3, 6000: 6}[sum(sizes)])]
    assert sorted(torch.cat([part.x[:, 0] for part in parts]).tolist()) == list(range(sum(sizes)))
    kept = {tuple(edge) for part in parts for edge in part.x[:, 0][part.edge_index].long().T.tolist()}
    whole = set(map(tuple, bag.edges.T.tolist()))
    assert kept <= whole and len(kept) > 0.7 * len(whole)
    assert all(torch.equal(bag.graph(turn).x, on_disk.graph(turn).x) for turn in (None, 0, 1))


def test_the_default_is_three_parts_networks_and_one_part_linear_model():
    random, labels = np.random.default_rng(0), np.arange(16) % 2
    patients = as_array([Patient.of("p", [StoredSlide.of(planted_slide("s", y, random)[0])]) for y in labels])
    outcomes = Outcomes(labels, np.array([f"P{i:02}" for i in range(16)]), np.full(16, ""), np.full(16, ""))
    default, networks = (
        NetworkLearner(preset, 2, CPU).fit(patients, outcomes, 0).log_odds(patients)
        for preset in (PRESETS["slidegraph"], replace(PRESETS["slidegraph"], linear_share=0))
    )
    linear = MeanModel.fit(patients, outcomes, 0).log_odds(patients)
    np.testing.assert_allclose(default, 0.75 * networks + 0.25 * linear, atol=1e-4)


def test_adam_equals_torchs_optimiser_where_a_step_skips_some_parameters():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList(torch.nn.Linear(3, 1) for _ in range(2))
    theirs = copy.deepcopy(ours)
    adam = Adam(ours, 0.01, 0.1)
    reference = torch.optim.Adam(theirs.parameters(), 0.01, weight_decay=0.1, fused=True)
    for used in (0, 0, 1, 0, 1):
        x = torch.randn(4, 3)
        adam.step(ours[used](x).square().mean())
        reference.zero_grad()
        theirs[used](x).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
