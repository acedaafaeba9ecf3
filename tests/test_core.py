"""The paper's equations, each against a plain restatement."""

import pytest
import torch
from msgspec.structs import replace
from torch import nn

from deer_cli.core.experts import MixtureOfExperts
from deer_cli.core.head import Head
from deer_cli.core.lora import add_adapters, merge_adapters
from deer_cli.core.policy import Policy, path_rewards, reinforce_loss
from deer_cli.store.config import HeadConfig
from deer_cli.training.recipe import RouterRecipe, load_recipe
from deer_cli.training.router import fit_policy

CONFIG = HeadConfig(
    domains=tuple("abcd"),
    hidden=6,
    domain_experts=2,
    shared_experts=3,
    expert_width=5,
    router_width=7,
    top_m=3,
    renormalize=False,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("m1", "m2"), [(2, 3), (0, 3), (2, 0)])
def test_batched_paths_equal_equation_3(m1, m2):
    mixture = MixtureOfExperts(replace(CONFIG, domain_experts=m1, shared_experts=m2))
    h = torch.randn(9, 6)

    def expert(bank, i):
        return (h @ bank.w1[i].T + bank.b1[i]).relu() @ bank.w2[i] + bank.b2[i]

    for k in range(4):
        outputs = [expert(mixture.specific, k * m1 + i) for i in range(m1)]
        outputs += [expert(mixture.shared, j) for j in range(m2)]
        weights = mixture.gates(h)[:, k * (m1 + m2) : (k + 1) * (m1 + m2)].softmax(-1)
        fused = sum(weights[:, [i]] * output for i, output in enumerate(outputs))
        torch.testing.assert_close(mixture(h)[:, k], mixture.classifier(fused)[:, 0])


@pytest.mark.parametrize("renormalize", [False, True])
def test_fusion_is_equation_4(renormalize):
    head = Head(replace(CONFIG, renormalize=renormalize))
    h = torch.randn(1, 6)
    policy = (head.policy.w2.weight @ (head.policy.w1.weight @ h[0]).tanh()).softmax(0)  # equation 5
    top = policy.argsort(descending=True)[:3]
    expected = sum(policy[j] * head.experts(h)[0, j] for j in top) / (policy[top].sum() if renormalize else 1)
    logit, weights = head(h)
    torch.testing.assert_close(logit[0], expected)
    assert set(weights[0].nonzero()[:, 0].tolist()) == set(top.tolist())


def test_reward_is_negative_loss_less_the_mean_over_domains():
    paths = torch.tensor([[2.0, 0.0, -1.0]])
    raw = paths.sigmoid().log()
    torch.testing.assert_close(path_rewards(paths, torch.ones(1)), raw - raw.mean())


def test_rewards_are_standardised_within_a_batch():
    log_policy, rewards = torch.randn(32, 4).log_softmax(-1), torch.randn(32, 4)
    losses = []
    for scaled in (rewards, 50 * rewards + 3):
        torch.manual_seed(1)
        losses.append(reinforce_loss(log_policy, scaled, 0.0))
    torch.testing.assert_close(*losses)


def test_entropy_is_rewarded():
    uniform = torch.zeros(8, 4).log_softmax(-1)
    torch.testing.assert_close(reinforce_loss(uniform, torch.zeros(8, 4), 0.5), -0.5 * torch.tensor(4.0).log())


def test_running_statistics_equal_those_of_all_states():
    policy, states = Policy(6, 7, 4), torch.randn(101, 6) * 3 + 5
    for batch in states.split(10):
        policy.observe(batch)
    torch.testing.assert_close(policy.mean, states.mean(0))
    torch.testing.assert_close(policy.variance, states.var(0, correction=0))


def test_the_router_learns_the_known_right_expert():
    right = torch.randint(4, (900,))
    states = 40 + torch.randn(4, 16)[right] + 0.3 * torch.randn(900, 16)  # far off centre: needs the normalisation
    labels = torch.randint(2, (900,)).float()
    paths = (2 * labels[:, None] - 1) * torch.where(nn.functional.one_hot(right).bool(), 3.0, -1.0)
    policy = Policy(16, 32, 4)
    fit_policy(policy, states[:600], path_rewards(paths, labels)[:600], RouterRecipe())
    assert (policy(states[600:]).argmax(-1) == right[600:]).float().mean() > 0.98


def test_merging_adapters_keeps_the_function():
    network = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
    add_adapters(network, 2)
    for parameter in network.parameters():
        if parameter.requires_grad:
            nn.init.normal_(parameter)
    x = torch.randn(2, 5, 6)
    before = network(x)
    merge_adapters(network)
    assert isinstance(network[0], nn.Linear)
    torch.testing.assert_close(network(x), before)


def test_the_default_depth_is_for_the_default_encoder_only(tmp_path):
    (tmp_path / "r.toml").write_text('encoder = "other"')
    assert load_recipe("default").layers == 8
    assert load_recipe("default", "other").layers == load_recipe(str(tmp_path / "r.toml")).layers == 0


def test_the_paper_recipe_is_section_4_1():
    r = load_recipe("paper")
    assert (r.encoder, r.layers, r.lora_rank, r.pooling) == ("FacebookAI/roberta-base", 0, 0, "first")
    assert (r.domain_experts, r.shared_experts, r.expert_width, r.top_m) == (5, 6, 768, 3)
    assert (r.epochs, r.steps, r.batch_size, r.learning_rate, r.crop_lengths) == (30, 0, 16, 2e-5, ())
    assert (r.router.width, r.router.epochs, r.router.batch_size) == (512, 100, 16)
    assert (r.router.learning_rate, r.router.weight_decay) == (1e-3, 1e-5)
