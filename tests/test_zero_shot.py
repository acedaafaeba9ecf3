import pytest
import torch

from benchmarks.zero_shot import compare


def test_the_closed_forms_equal_what_sampling_gives():
    torch.manual_seed(0)
    sampler, scorer, tokens = torch.randn(12, 7), torch.randn(12, 7), torch.randint(7, (12,))
    model = torch.distributions.Categorical(logits=scorer)
    samples = model.log_prob(torch.distributions.Categorical(logits=sampler).sample((100_000,))).sum(1)
    own = model.log_prob(tokens).sum()
    found = compare(tokens, sampler, scorer)
    assert found.fast_detectgpt == pytest.approx(float((own - samples.mean()) / samples.std()), abs=0.02)
    assert found.binoculars == pytest.approx(-float(own / samples.mean()), abs=0.01)
