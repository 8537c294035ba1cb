"""The papers' networks, their search spaces, and how each is trained.

Every network is built as `Network(channels, samples, classes, **hyperparameters)`, takes
`[batch, channel, sample]` and gives `[batch, class]` logits. Its preprocessing is part of it.
"""
