"""The paper's model in torch: encoder, experts, gates, policy and fusion."""
